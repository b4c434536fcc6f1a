"""Greedy CTC decoding with word times and confidences, for a padded batch, in one jitted call.

The frame labels are model-labelled: wav2vec 2.0 made them from five LibriVox clips. With a model of
your own, they are `logits.argmax(-1)`, and their probabilities `jax.nn.softmax(logits).max(-1)`.
"""

import json
from pathlib import Path
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

import jax_baracuda as jb

BLANK, SPACE = 0, 4  # "<pad>" and "|" in this model's vocabulary.


class Word(NamedTuple):
    text: str
    start_frame: int
    # The frame after its last.
    end_frame: int
    # That of its weakest letter, which is the mean probability of that letter's frames.
    confidence: float


@jax.jit
def decode(labels: jax.Array, probabilities: jax.Array, lengths: jax.Array) -> dict[str, jax.Array]:
    """Takes `[batch, frames]` labels, and each row's length, to its letters and its words."""
    valid = jnp.arange(labels.shape[1])[None] < lengths[:, None]
    # A masked frame ends the run before it, so "L, blank, L" stays two letters.
    letters = jb.unique_consecutive(labels, where=valid & (labels != BLANK), return_index=True)
    # A word is a run of letters that are neither spaces nor padding.
    in_word = (letters.counts > 0) & (letters.values != SPACE)
    words = jb.unique_consecutive(in_word, where=in_word, return_index=True)

    # Masked runs have gaps between them, so their segments need the starts.
    by_letter = {"counts": letters.counts, "starts": letters.index, "axis": 1}
    by_word = {"counts": words.counts, "starts": words.index, "axis": 1}
    confidences = jb.segment_reduce(probabilities, "mean", **by_letter)
    return {
        "letters": letters.values,
        "num_words": words.num_runs,
        "first_letter": words.index,
        "num_letters": words.counts,
        "start_frame": jb.segment_reduce(letters.index, "min", **by_word),
        "end_frame": jb.segment_reduce(letters.index + letters.counts, "max", **by_word),
        "confidence": jb.segment_reduce(confidences, "min", **by_word),
    }


def transcribe(
    labels: list[list[int]], probabilities: list[list[float]], vocabulary: list[str]
) -> list[list[Word]]:
    """Each clip's words."""
    lengths = np.array([len(clip) for clip in labels], np.int32)

    def padded(clips: list, dtype: type) -> np.ndarray:
        return np.array([np.pad(clip, (0, lengths.max() - len(clip))) for clip in clips], dtype)

    found = jax.device_get(
        decode(padded(labels, np.int32), padded(probabilities, np.float32), lengths)
    )

    def word(clip: int, slot: int) -> Word:
        letters = found["letters"][clip, found["first_letter"][clip, slot] :]
        text = "".join(vocabulary[each] for each in letters[: found["num_letters"][clip, slot]])
        return Word(text, *(found[field][clip, slot].item() for field in Word._fields[1:]))

    return [[word(clip, slot) for slot in range(n)] for clip, n in enumerate(found["num_words"])]


def main() -> None:
    data = json.loads((Path(__file__).parent / "data" / "librivox_labels.json").read_text())
    names, step = list(data["labels"]), data["seconds_per_frame"]
    labels, probabilities = (
        [data[key][name] for name in names] for key in ("labels", "probabilities")
    )
    for name, words in zip(
        names, transcribe(labels, probabilities, data["vocabulary"]), strict=True
    ):
        print(f"{name}: {' '.join(word.text for word in words)}")
        for text, start, end, confidence in words:
            print(f"  {start * step:4.2f} to {end * step:4.2f} s  {confidence:4.0%}  {text}")


if __name__ == "__main__":
    main()
