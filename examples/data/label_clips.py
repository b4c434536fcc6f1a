"""Makes the frame labels for ctc_decode.py, and the tokenizer's reading of them for its test.

pip install torch transformers && apt-get install pocketsphinx-testdata
python examples/data/label_clips.py /usr/share/pocketsphinx/test/data/librivox
"""

import argparse
import json
import wave
from pathlib import Path

import numpy as np
import torch
import transformers

MODEL = "facebook/wav2vec2-base-960h"
SOURCE = (
    f"Model-labelled: the most likely token of {MODEL}, and its probability, for each frame of "
    "five LibriVox clips of Jane Austen's Sense and Sensibility, from Debian's "
    "pocketsphinx-testdata (BSD-2-Clause; copyright Carnegie Mellon University and Alpha Cephei "
    "Inc.). No audio is kept."
)


def save(path: Path, fields: dict) -> None:
    lines = [f"{json.dumps(name)}: {json.dumps(value)}" for name, value in fields.items()]
    path.write_text("{\n" + ",\n".join(lines) + "\n}\n")


def main() -> None:
    parser = argparse.ArgumentParser(description="Labels each frame of the LibriVox clips.")
    parser.add_argument("folder", type=Path, help="holds the clips, as 16-bit mono WAV at 16 kHz")
    clips = sorted(parser.parse_args().folder.glob("*.wav"))
    if not clips:
        parser.error("the folder holds no .wav file")

    processor = transformers.Wav2Vec2Processor.from_pretrained(MODEL)
    model = transformers.Wav2Vec2ForCTC.from_pretrained(MODEL)
    tokenizer = processor.tokenizer
    labels, probabilities, readings = {}, {}, {}
    for clip in clips:
        with wave.open(str(clip)) as audio:
            samples = np.frombuffer(audio.readframes(audio.getnframes()), "<i2") / 2**15
            inputs = processor(samples, sampling_rate=audio.getframerate(), return_tensors="pt")
        with torch.no_grad():
            best = model(**inputs).logits[0].softmax(-1).max(-1)
        labels[clip.stem] = best.indices.tolist()
        probabilities[clip.stem] = [round(each, 3) for each in best.values.tolist()]
        reading = tokenizer.decode(labels[clip.stem], output_word_offsets=True)
        words = [
            [w["word"], int(w["start_offset"]), int(w["end_offset"])] for w in reading.word_offsets
        ]
        readings[clip.stem] = {"text": reading.text, "words": words}

    here = Path(__file__).parent
    save(
        here / "librivox_labels.json",
        {
            "source": SOURCE,
            "seconds_per_frame": model.config.inputs_to_logits_ratio / 16000,
            "vocabulary": tokenizer.convert_ids_to_tokens(list(range(model.config.vocab_size))),
            "labels": labels,
            "probabilities": probabilities,
        },
    )
    source = (
        f"Wav2Vec2CTCTokenizer of transformers {transformers.__version__}, on librivox_labels.json."
    )
    save(here / "librivox_words.json", {"source": source, "clips": readings})


if __name__ == "__main__":
    main()
