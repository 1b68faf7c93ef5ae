"""Score `speech.pitch` against Praat on real speech, and against the truth on KlattGrid voices."""

from typing import NamedTuple

import numpy as np
import parselmouth

from benchmarks.accuracy_sets import Token


class PitchErrors(NamedTuple):
    """Shares of frames. A gross error is one of over 20%, among the frames that have both pitches."""

    low: float
    high: float
    missed: float  #: of the voiced frames
    false: float  #: of the unvoiced frames


def praats_pitch(token: Token) -> np.ndarray:
    """Hz every 10 ms, or 0 if unvoiced, where Praat's two methods agree in a range that suits the speaker; else NaN."""
    sound = parselmouth.Sound(token.samples, token.rate)
    times = np.arange(0, round(len(token.samples) * 8000 / token.rate + 1e-6), 80) / 8000
    rough = sound.to_pitch_ac(time_step=0.01, pitch_floor=60, pitch_ceiling=700).selected_array["frequency"]
    low, high = np.percentile(rough[rough > 0], [25, 75])
    settings = {"time_step": 0.01, "pitch_floor": max(0.65 * low, 60), "pitch_ceiling": 1.9 * high}
    first, second = (
        np.nan_to_num([found.get_value_at_time(time) for time in times])
        for found in (sound.to_pitch_ac(**settings), sound.to_pitch_cc(**settings))
    )
    return np.where(np.abs(first - second) <= 0.05 * first, first, np.nan)


def pitch_errors(found: np.ndarray, truth: np.ndarray) -> PitchErrors:
    """Compare pitches that are NaN if unvoiced with a truth that is 0 if unvoiced and NaN if unknown."""
    voiced, given = truth > 0, np.isfinite(found)
    ratio = found[voiced & given] / truth[voiced & given]
    false = given[truth == 0].mean() if (truth == 0).any() else np.nan
    return PitchErrors(np.mean(ratio < 0.8), np.mean(ratio > 1.2), 1 - given[voiced].mean(), false)
