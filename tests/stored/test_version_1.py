"""Files that the first release wrote must open whole. The expected values are what that release got from them.

In the results folder's record, only the recording's path has been shortened.
"""

from pathlib import Path

import numpy as np
import pytest
import soundfile

import statespeech as ss
from statespeech import speech
from statespeech.corpus.job import Record
from statespeech.speech.recognition import Recogniser

STORED, ROY = Path(__file__).parent / "version-1", Path(__file__).parents[2] / "docs/sample/roy.wav"


def test_a_network():
    outputs = ss.MLP.load(STORED / "network.npz")(np.array([0.3, -0.2]))
    assert outputs == pytest.approx([1.6458498281756935, -1.365176598321279, -0.39983863812273834], rel=1e-12)


def test_a_speech_model():
    result = speech.track(ROY, model=STORED / "speech-model.npz")
    assert np.nanmedian(result.parameters, axis=0) == pytest.approx([0.5451, 0.7887, 13.92], rel=0.01)


def test_a_recogniser():
    samples, rate = soundfile.read(ROY)
    heard = Recogniser.load(STORED / "recogniser.npz").recognise(samples[: int(0.35 * rate)], rate)
    assert heard.label == "why" and np.log(heard.probabilities["we"]) == pytest.approx(np.log(9.515e-6), abs=0.5)


def test_a_results_folder():
    (row,) = speech.read_tokens(STORED / "results/tokens.csv")
    record = Record.load(STORED / "results/.statespeech/why.json")
    assert record.finished and record.outputs == [".Formant", ".csv"]
    for token in (row, *record.tokens):
        assert (token["label"], token["F1_50"], token["F2_50"], token["status"]) == ("AY1", 499.1, 1675.1, "ok")
