"""The coordinates in which the default model describes an area function.

A shape is each section's openness, which is its log area except that wide cavities saturate, and last its log length.
"""

import numpy as np

SECTIONS = 32
LARGEST_AREA = 15.0  # cm²


def tract(shape: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The areas (..., SECTIONS) in cm² and length (...) in cm of shapes (..., SECTIONS + 1)."""
    return 1 / (1 / LARGEST_AREA + np.exp(-shape[..., :-1])), np.exp(shape[..., -1])
