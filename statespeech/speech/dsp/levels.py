"""How loud each frame is."""

import numpy as np

from statespeech.speech.dsp.front_end import cut_frames


def frame_power(samples: np.ndarray, hop: int) -> np.ndarray:
    """The mean square (ceil(n / hop),) about each frame, over four hops, which span two periods."""
    window = np.hanning(4 * hop).astype(np.float32)
    return np.einsum("ti,i->t", cut_frames(np.square(samples), 4 * hop, hop), window / window.sum())
