"""A track whose every value is known, for testing what is made from tracks."""

import numpy as np

from statespeech.speech import Track


def ramp(frames=100, unvoiced=slice(0)):
    """F1-F4 are 500, 1500, 2500 and 3500 Hz plus 100 Hz a second; the 16 cm tract narrows at section 15 of 20."""
    time, voiced = np.arange(frames) / 100, np.ones(frames, bool)
    voiced[unvoiced] = False
    known = np.where(voiced, 1.0, np.nan)[:, None]
    formants = known * ([500, 1500, 2500, 3500] + 100 * time[:, None])
    areas = known * np.array([0.2, *[3.0] * 13, 0.5, *[3.0] * 5])
    spread, length = known * [10, 20, 30, 40], 16 * known[:, 0]
    return Track(time, voiced, formants, spread, areas, 0 * areas + 0.3, length, length / 32, np.zeros(frames, bool))
