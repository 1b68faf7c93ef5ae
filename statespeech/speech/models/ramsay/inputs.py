"""The columns of each frame's `inputs`."""

import numpy as np

from statespeech.speech.dsp.front_end import Frames

NOISE = slice(0, 4)  # how far each log formant may lie from the tube's resonance
TARGET = slice(4, 15)  # the posture that is aimed at until the next frame
SPREAD = slice(15, 26)  # and how closely
HEARD_STD = slice(26, 30)  # the deviation of each log formant from the peak that was there to be heard
SPEECH = 30  # the probability that someone is speaking
WIDTH = 31


def of(frames: Frames) -> np.ndarray:
    """The frames' inputs, checked."""
    if frames.inputs is None or frames.inputs.shape[1] < WIDTH or frames.y.shape[1] != 4:
        raise ValueError(f"This model needs the four formants and {WIDTH} inputs that its own front end gives.")
    return frames.inputs
