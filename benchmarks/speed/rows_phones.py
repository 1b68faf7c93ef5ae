"""Alignment and phone recognition, beside PocketSphinx.

Both start from samples and, to align, the text. PocketSphinx needs one pass for the words and another for their phones.
"""

from collections.abc import Iterator
from functools import partial

import numpy as np
from pocketsphinx import Decoder, get_model_path

from benchmarks.speed.limits import SAMPLE
from benchmarks.speed.race import Race
from statespeech import speech
from statespeech.speech.recognition import decode

TEXT, RATE = "why were you away a year roy ", 16_000


def _listen(decoder: Decoder, samples: np.ndarray) -> Decoder:
    decoder.start_utt()
    decoder.process_raw(samples.tobytes(), full_utt=True)
    decoder.end_utt()
    return decoder


def _word_starts(decoder: Decoder, samples: np.ndarray, text: str) -> list[float]:
    decoder.set_align_text(text.strip())
    _listen(decoder, samples).set_alignment()
    return [word.start / 100 for word in _listen(decoder, samples).get_alignment() if word.name[0].isalpha()]


def _same_starts(theirs: list[float], ours: speech.Alignment) -> bool:
    return np.median(np.abs(np.subtract(theirs, [word.start for word in ours.words.intervals]))) < 0.05


def _phones(decoder: Decoder, samples: np.ndarray) -> list[str]:
    return [segment.word for segment in _listen(decoder, samples).seg() if segment.word != "SIL"]


def races() -> Iterator[Race]:
    aligner = Decoder(lm=None, bestpath=False, loglevel="FATAL")
    recogniser = Decoder(lm=None, allphone=get_model_path("en-us/en-us-phone.lm.bin"), lw=2.0, loglevel="FATAL")
    sentence = np.int16(32_767 * speech.Recording(SAMPLE).samples(RATE))
    for count in (1, 33):
        samples, text = np.tile(sentence, count), TEXT * count
        name, per = f"{len(samples) / RATE:.0f} s", (len(samples) / RATE, "s of audio")
        theirs, ours = partial(_word_starts, aligner, samples, text), partial(speech.align, samples, RATE, text=text)
        yield Race(f"align {name}", "PocketSphinx", theirs, ours, _same_starts, per=per)
        theirs, ours = partial(_phones, recogniser, samples), partial(decode, samples, RATE)
        yield Race(
            f"decode {name}", "PocketSphinx", theirs, ours, lambda a, b: 0.5 < len(a) / len(b.labels) < 2, per=per
        )
