"""The Distinctive Regions Model (Mrayati, Carré & Guérin 1988): eight regions, each with its own effect on F1-F3.

Richards et al. tie the eight areas to four parameters without saying how. The tie here is our own: widening a back
region narrows its mirror image in the front by the same factor, since the two move every formant in opposite ways.
"""

import numpy as np

SECTIONS_PER_REGION = (3, 2, 4, 6, 6, 4, 2, 3)  # glottis to lips
NEUTRAL_AREA = 3.5  # cm²
LOG_RANGE = 1.5

#: (4, 30): how each parameter changes the log area of each of 30 equal sections
LOG_AREA_BASIS = LOG_RANGE * np.repeat(np.hstack([np.eye(4), -np.eye(4)[:, ::-1]]), SECTIONS_PER_REGION, axis=1)


def codebook(levels: int, extent: float = 1.0) -> np.ndarray:
    """Every combination (levels⁴, 4) of evenly spaced parameter values. The paper uses 15 and 3 levels."""
    return np.stack(np.meshgrid(*[np.linspace(-extent, extent, levels)] * 4, indexing="ij"), axis=-1).reshape(-1, 4)
