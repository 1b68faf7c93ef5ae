"""What clipping costs in accuracy. Its false resonances hardly move F1, but are often taken for F2 or F3.

They look like true ones, so no model allows for them by itself. And they last as long as the vowel, so no smoothing
removes them: their deviation is added to the posterior's.
"""

import numpy as np

from statespeech.speech.models.speech_model import Tract

CLIPPED_SHARE = 0.03  # of the samples in three frames; beyond it the errors on real vowels double
USUAL_LOG_AREA_STD = 0.3  # of a vowel's posterior; the articulators' deviations grow in the same proportion
#: The deviations that bring 90% intervals back to 90% on clipped real vowels, by the share of samples at the limit.
#: The last column, for a user's own parameters, is in their own deviations, and follows F2 of the `richards` model.
_ADDED = np.array(
    [
        # share, F1 to F4 in Hz, log length, log areas, parameters
        (0.01, 0, 0, 0, 0, 0, 0, 0),
        (0.02, 0, 20, 80, 140, 0.015, 0.08, 0.5),
        (0.045, 12, 60, 250, 280, 0.045, 0.18, 1),
        (0.09, 14, 180, 320, 330, 0.06, 0.31, 3),
        (0.18, 16, 470, 390, 440, 0.085, 0.43, 5),
        (0.37, 20, 640, 450, 460, 0.1, 0.52, 6.5),
        (0.63, 22, 710, 480, 500, 0.12, 0.57, 7),
    ]
)


def widened(tract: Tract, share: np.ndarray) -> Tract:
    """The tract with deviations that hold when this share (N,) of each frame's samples is clipped."""
    if not (share > _ADDED[0, 0]).any():
        return tract
    added = np.column_stack([np.interp(share, _ADDED[:, 0], column) for column in _ADDED.T[1:]])
    hertz, log_length, log_area, relative = added[:, :4], added[:, 4], added[:, 5:6], added[:, 6:]
    if tract.resonance_std is not None:
        tract = tract._replace(resonance_std=np.hypot(tract.resonance_std, hertz))
    if tract.articulation_std is not None:
        tract = tract._replace(articulation_std=tract.articulation_std * np.hypot(1, log_area / USUAL_LOG_AREA_STD))
    return tract._replace(
        formant_std=np.hypot(tract.formant_std, hertz),
        log_area_std=np.hypot(tract.log_area_std, log_area),
        length_std=np.hypot(tract.length_std, tract.length * log_length),
        parameter_std=None if tract.parameter_std is None else tract.parameter_std * np.hypot(1, relative),
    )
