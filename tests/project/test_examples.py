"""Each example, against a tool that shares nothing with the library."""

import importlib.util
import json
import re
import sys
from pathlib import Path

import jax
import numpy as np
import pytest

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
    transcripts = example.transcribe(list(data["labels"].values()), data["vocabulary"])
    assert len(transcripts) == 5
    example.main()
    printed = capsys.readouterr().out.splitlines()
    for words, (name, answer) in zip(transcripts, answers["clips"].items(), strict=True):
        assert [list(word) for word in words] == answer["words"]
        assert f"{name}: {answer['text']}" in printed


def test_ctc_keeps_doubled_letters_and_takes_silence():
    clips = [[4, 1, 1, 0, 1, 4, 0, 4, 2], [0, 0], [3] * 9]
    assert load("ctc_decode").transcribe(clips, "_abc|") == [
        [("aa", 1, 5), ("b", 8, 9)],
        [],
        [("c", 0, 9)],
    ]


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
