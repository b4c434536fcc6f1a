"""Each example, against a tool that shares nothing with the library."""

import functools
import importlib.util
import itertools
import json
import re
import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from programs import native_calls, run

import jax_baracuda as jb

EXAMPLES = Path(__file__).parents[2] / "examples"

# The examples are written as users write, without the strict promotion of the other tests.
pytestmark = pytest.mark.usefixtures("default_device")


@pytest.fixture
def default_device(platform):
    with jax.default_device(jax.local_devices(backend=platform)[0]):
        yield


def load(name):
    spec = importlib.util.spec_from_file_location(name, EXAMPLES / f"{name}.py")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


@pytest.fixture
def run_photo(monkeypatch, tmp_path):
    pytest.importorskip("skimage")

    def run(*arguments):
        monkeypatch.chdir(tmp_path)
        monkeypatch.setattr(sys, "argv", ["photo.py", *arguments])
        load("photo").main()
        return np.asarray(pytest.importorskip("PIL.Image").open("photo.png"))

    return run


@pytest.mark.codegen
def test_photo_runs_the_kernels_and_saves_what_they_made(run_photo, capsys):
    picture = run_photo()
    coffee = pytest.importorskip("skimage.data").coffee()
    height, width, _ = coffee.shape
    np.testing.assert_array_equal(picture[:height, :width], coffee)
    wallpaper = np.tile(coffee[:, ::-1], (2, 2, 1))[::2, ::2]
    np.testing.assert_array_equal(picture[:height, width:], wallpaper)
    ran = set(re.findall(r"jax_baracuda_(\w+)_v\d", capsys.readouterr().out))
    assert ran >= {"cast", "flip", "repeat", "repeat_grad", "unique_consecutive"}


def test_photo_takes_a_grey_image_of_odd_size(run_photo, tmp_path):
    grey = np.random.default_rng(0).integers(256, size=(5, 7), dtype=np.uint8)
    pytest.importorskip("PIL.Image").fromarray(grey).save(tmp_path / "grey.png")
    np.testing.assert_array_equal(run_photo("grey.png")[5:, 7:, 0] == 255, grey > 110)


def test_photo_refuses_what_is_not_an_image(run_photo, capsys):
    with pytest.raises(SystemExit):
        run_photo(__file__)
    assert "cannot read the image" in capsys.readouterr().err


def test_ctc_text_and_word_offsets_equal_the_tokenizers(capsys):
    example = load("ctc_decode")
    data, answers = (
        json.loads((EXAMPLES / "data" / f"librivox_{name}.json").read_text())
        for name in ("labels", "words")
    )
    labels, probabilities = (list(data[key].values()) for key in ("labels", "probabilities"))
    transcripts = example.transcribe(labels, probabilities, data["vocabulary"])
    assert len(transcripts) == 5
    example.main()
    printed = capsys.readouterr().out.splitlines()
    for words, (name, answer) in zip(transcripts, answers["clips"].items(), strict=True):
        assert [list(word[:3]) for word in words] == answer["words"]
        assert f"{name}: {answer['text']}" in printed

    for words, clip, sure in zip(transcripts, labels, probabilities, strict=True):
        for word in words:
            runs = itertools.groupby(range(word.start_frame, word.end_frame), clip.__getitem__)
            letters = [np.take(sure, list(frames)).mean() for label, frames in runs if label != 0]
            assert word.confidence == pytest.approx(min(letters))


def test_ctc_keeps_doubled_letters_and_takes_silence():
    clips = [[4, 1, 1, 0, 1, 4, 0, 4, 2], [0, 0], [3] * 9]
    probabilities = [[0, 0.25, 0.75, 0, 0.625, 0, 0, 0, 1], [0, 0], [0.5] * 9]
    assert load("ctc_decode").transcribe(clips, probabilities, "_abc|") == [
        [("aa", 1, 5, 0.5), ("b", 8, 9, 1)],
        [],
        [("c", 0, 9, 0.5)],
    ]


@pytest.fixture
def graph_attention():
    pytest.importorskip("networkx")
    return load("graph_attention")


def test_attention_layer_has_the_values_and_gradients_of_jraphs(graph_attention):
    jraph, (graph, sides) = pytest.importorskip("jraph"), graph_attention.karate_club()
    senders, receivers = graph.senders, np.arange(len(sides)).repeat(graph.degrees)
    assert (len(sides), len(senders)) == (34, 2 * 78 + 34)

    def with_jraph(layer, _graph, nodes):
        z = (nodes @ layer.weights.reshape(5, -1)).reshape(34, 3, 2)
        scores = z[senders] * layer.attention[0] + z[receivers] * layer.attention[1]
        shares = jraph.segment_softmax(jax.nn.leaky_relu(scores.sum(-1), 0.2), receivers, 34)
        return jraph.segment_sum(shares[..., None] * z[senders], receivers, 34)

    def both_ways(attend, layer, nodes):
        result, pull_back = jax.vjp(lambda layer, nodes: attend(layer, graph, nodes), layer, nodes)
        return result, pull_back(jax.random.normal(jax.random.key(2), result.shape))

    arguments = (
        graph_attention.new_layer(jax.random.key(0), 5, 3, 2),
        jax.random.normal(jax.random.key(1), (34, 5)),
    )
    with jax.default_matmul_precision("highest"):
        expected = jax.jit(functools.partial(both_ways, with_jraph))(*arguments)
        calls = ["repeat_interleave", "segment_softmax", "segment_reduce"]
        calls += ["repeat_interleave", "segment_softmax_grad", "repeat_interleave_grad"]
        results = run(functools.partial(both_ways, graph_attention.attend), *arguments, calls=calls)
    for result, wanted in zip(jax.tree.leaves(results), jax.tree.leaves(expected), strict=True):
        np.testing.assert_allclose(result, wanted, rtol=1e-4, atol=1e-5)


def test_attention_network_learns_the_sides_from_the_two_leaders(graph_attention, capsys):
    graph_attention.main()
    assert int(re.search(r"(\d+) of 34 members", capsys.readouterr().out)[1]) >= 30


@pytest.fixture
def coco():
    pytest.importorskip("skimage")
    return load("coco_masks")


def test_coco_counts_equal_pycocotools(coco):
    pycocotools = pytest.importorskip("pycocotools.mask")
    coins = coco.coin_masks()
    masks = np.concatenate([coins, ~coins[:1], np.zeros_like(coins[:1]), np.ones_like(coins[:1])])
    _, height, width = masks.shape
    ours = coco.annotations(*coco.encode_whole(masks, 2048), height, width)
    theirs = pycocotools.encode(np.asfortranarray(masks.transpose(1, 2, 0), np.uint8))
    assert pycocotools.frPyObjects(ours, height, width) == theirs


def test_coco_masks_come_back_even_when_size_was_too_small(coco, capsys):
    masks = np.random.default_rng(0).random((3, 9, 11)) < 0.5
    np.testing.assert_array_equal(coco.decode(coco.encode_whole(masks, 4)[0], 9, 11), masks)
    coco.main()
    assert "came back unchanged" in capsys.readouterr().out


def test_length_regulator_takes_the_step_that_numpy_does(platform):
    example = load("length_regulator")
    parameters, batch = example.make_problem(jax.local_devices(backend=platform))
    stepped, loss = example.step(parameters, batch)

    embedding, projection = (np.float64(parameters[name]) for name in ("embedding", "projection"))
    phonemes, durations, mels = (np.asarray(batch[k]) for k in ("phonemes", "durations", "mels"))
    said = phonemes.ravel().repeat(durations.ravel())
    errors = (
        embedding[said] @ projection - mels[np.arange(example.FRAMES) < durations.sum(1)[:, None]]
    )
    gradients = {
        "embedding": np.eye(example.PHONEMES)[said].T @ errors @ projection.T * 2 / len(said),
        "projection": embedding[said].T @ errors * 2 / len(said),
    }
    assert float(loss) == pytest.approx((errors**2).sum() / len(said), rel=0.01)
    for name, expected in gradients.items():
        got = np.float64(parameters[name] - stepped[name]) / example.LEARNING_RATE
        assert np.linalg.norm(got - expected) < 0.01 * np.linalg.norm(expected)


def test_length_regulator_learns_without_gathering_the_batch(platform):
    example = load("length_regulator")
    parameters, batch = example.make_problem(jax.local_devices(backend=platform))
    plans = jb.explain(example.step, parameters, batch, platform=platform)
    assert [plan.op for plan in plans] == ["repeat_interleave", "repeat_interleave_grad"]
    step = example.step.lower(parameters, batch).compile()
    assert "all-gather" not in step.as_text()
    losses = []
    for _ in range(20):
        parameters, loss = step(parameters, batch)
        losses.append(float(loss))
    assert losses[-1] < losses[0] / 2


def test_experts_have_the_step_of_a_dense_layer_and_learn():
    example = load("mixture_of_experts")
    layer, tokens, targets = example.make_problem()

    def dense_loss(layer):
        """Every expert takes every token, and all but two of the gates are zero."""
        logits = tokens @ layer.router
        chosen = (logits[:, None] > logits[..., None]).sum(-1) < example.CHOICES
        hidden = jax.nn.relu(jnp.einsum("ti,eih->teh", tokens, layer.up))
        mixed = jnp.einsum(
            "te,teh,eho->to", jax.nn.softmax(logits, where=chosen), hidden, layer.down
        )
        return jnp.square(mixed - targets).mean(), chosen.sum(0)

    with jax.default_matmul_precision("highest"):
        (loss, loads), gradients = jax.jit(jax.value_and_grad(dense_loss, has_aux=True))(layer)
        step = example.step.lower(layer, tokens, targets).compile()
    assert {"group_by", "segment_reduce"} <= set(native_calls(step))
    stepped, first_loss, first_loads = step(layer, tokens, targets)
    np.testing.assert_allclose(first_loss, loss, rtol=1e-5)
    np.testing.assert_array_equal(first_loads, loads)
    for before, after, gradient in zip(*jax.device_get((layer, stepped, gradients)), strict=True):
        np.testing.assert_allclose((before - after) / example.LEARNING_RATE, gradient, atol=1e-6)
    for _ in range(30):
        stepped, last_loss, _ = step(stepped, tokens, targets)
    assert float(last_loss) < float(loss) / 2


def test_embedding_update_equals_a_dense_one_in_numpy_and_repeats_its_bits(capsys):
    example = load("embedding_update")
    weights, squares = (np.array(each, np.float64) for each in example.new_table())
    batches = list(zip(*example.make_batches(), strict=True))
    for bags, targets in batches:
        is_real = bags != example.PADDING
        errors = weights[bags].sum(1, where=is_real[..., None]) - targets
        gradient = np.zeros_like(weights)
        np.add.at(gradient, bags[is_real], 2 * errors[np.nonzero(is_real)[0]])
        squares += gradient**2
        weights -= example.LEARNING_RATE * gradient / np.sqrt(squares)

    table, losses = example.train()
    np.testing.assert_allclose(table.weights, weights, atol=1e-4)
    np.testing.assert_allclose(table.squares, squares, rtol=1e-3)
    assert losses[-1] < losses[0] / 2
    plans = jb.explain(example.step, table, *batches[0])
    assert [plan.op for plan in plans] == ["unique", "group_by", "segment_reduce"]
    example.main()
    assert "\n0 weights differ" in capsys.readouterr().out
