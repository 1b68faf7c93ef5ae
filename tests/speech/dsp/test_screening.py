import numpy as np
import pytest

from statespeech.speech.dsp.front_end import Frames
from statespeech.speech.dsp.screening import Screen


@pytest.mark.parametrize("hop", [80, 220.5])
def test_still_and_clipped_frames_are_those_that_a_count_of_samples_gives(hop):
    rng, count = np.random.default_rng(0), 300
    gain = np.repeat(rng.choice([0, 0.1, 0.7, 2], count // 4), round(4 * hop))
    sound = (0.05 + np.clip(gain * rng.normal(size=len(gain)), -1, 1)).astype(np.float32)
    screen = Screen(hop)
    list(screen.watch([sound]))
    frames, clipped = screen.apply(Frames(np.arange(count), np.ones((count, 1)), None, np.ones(count, bool)), 0)
    around = [sound[max(int((t - 1.5) * hop), 0) : int((t + 1.5) * hop) + 1] for t in range(count)]
    flat = [((x[1:] == x[:-1]) & np.isin(x[1:], [sound.min(), sound.max()])).sum() for x in around]
    np.testing.assert_allclose(clipped, np.where(frames.voiced, flat, np.nan) / (3 * hop))
    np.testing.assert_array_equal(frames.voiced, [np.ptp(x) > 0 for x in around])
    np.testing.assert_array_equal(np.isfinite(frames.y[:, 0]), frames.voiced)
    assert 30 < (clipped > 0.03).sum() < 200 and 100 < frames.voiced.sum() < count
