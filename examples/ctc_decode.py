"""Greedy CTC decoding with word times, for a padded batch, in one jitted call.

The frame labels are model-labelled: wav2vec 2.0 made them from five LibriVox clips. With a model of
your own, they are `logits.argmax(-1)`.
"""

import json
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np

import jax_baracuda as jb

BLANK, SPACE = 0, 4  # "<pad>" and "|" in this model's vocabulary.


@jax.jit
def decode(labels: jax.Array, lengths: jax.Array) -> dict[str, jax.Array]:
    """Takes `[batch, frames]` labels, and each row's length, to its letters and its words."""
    valid = jnp.arange(labels.shape[1])[None] < lengths[:, None]
    # A masked frame ends the run before it, so "L, blank, L" stays two letters.
    letters = jb.unique_consecutive(labels, where=valid & (labels != BLANK), return_index=True)
    # A word is a run of letters that are neither spaces nor padding.
    in_word = (letters.counts > 0) & (letters.values != SPACE)
    words = jb.unique_consecutive(in_word, where=in_word, return_index=True)
    first, last = words.index, words.index + words.counts - 1
    return {
        "letters": letters.values,
        "num_words": words.num_runs,
        "first_letter": first,
        "last_letter": last,
        "start_frame": jnp.take_along_axis(letters.index, first, axis=1),
        "end_frame": jnp.take_along_axis(letters.index + letters.counts, last, axis=1),
    }


def transcribe(clips: list[list[int]], vocabulary: list[str]) -> list[list[tuple[str, int, int]]]:
    """Each clip's words, with their first frame and the frame after their last."""
    lengths = np.array([len(clip) for clip in clips], np.int32)
    labels = np.array([np.pad(clip, (0, lengths.max() - len(clip))) for clip in clips], np.int32)
    found = jax.device_get(decode(labels, lengths))

    def word(clip: int, slot: int) -> tuple[str, int, int]:
        first, last = found["first_letter"][clip, slot], found["last_letter"][clip, slot]
        text = "".join(vocabulary[letter] for letter in found["letters"][clip, first : last + 1])
        return text, int(found["start_frame"][clip, slot]), int(found["end_frame"][clip, slot])

    return [[word(clip, slot) for slot in range(n)] for clip, n in enumerate(found["num_words"])]


def main() -> None:
    data = json.loads((Path(__file__).parent / "data" / "librivox_labels.json").read_text())
    transcripts = transcribe(list(data["labels"].values()), data["vocabulary"])
    step = data["seconds_per_frame"]
    for name, words in zip(data["labels"], transcripts, strict=True):
        print(f"{name}: {' '.join(text for text, _, _ in words)}")
        for text, start, end in words:
            print(f"  {start * step:4.2f} to {end * step:4.2f} s  {text}")


if __name__ == "__main__":
    main()
