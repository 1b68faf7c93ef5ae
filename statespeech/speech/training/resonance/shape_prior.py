"""A Gaussian prior over `acoustics.shapes`, from the principal components of measured area functions."""

import numpy as np

from statespeech.speech.acoustics.shapes import SECTIONS

MODES = 10
TYPICAL_LENGTH = 15.0  # cm, between men's and children's
COSINES = np.cos(np.pi * np.arange(16)[:, None] * (np.arange(SECTIONS) + 0.5) / SECTIONS)


def prior(table: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean shape and the modes (MODES, SECTIONS + 1), each of one deviation, from a table like `MEASURED`."""
    rows = np.c_[table[:, :-1] @ COSINES, table[:, -1]] / 1000
    rows[0, -1] += np.log(TYPICAL_LENGTH)
    return rows[0], rows[1:]


#: The mean shape, then each mode, in thousandths: 16 cosine coefficients of openness, and the change of log length.
#: It summarises 40 vowels measured by Story, Titze & Hoffman (1996, 1998), Story (2008) and Fant (1960),
#: by `benchmarks.accuracy_shapes.summarise`.
MEASURED = np.array(
    [
        [581, -621, -242, -115, -320, 30, -242, -40, -43, -12, -7, 52, 78, 44, 64, 24, 0],
        [61, 791, -158, -751, 176, -10, 17, -14, 24, 2, -19, 34, 20, 18, 2, 14, -8],
        [-302, -234, -299, -119, 310, -128, 153, -17, 5, 5, 10, 17, -14, 37, -44, -24, -35],
        [459, -31, -109, 76, 161, -130, 104, -59, 17, 19, 80, -10, 18, 4, 23, -5, -27],
        [-65, 174, -181, 204, -46, -45, 0, -48, -24, -34, -1, -44, -12, 0, -6, 7, 0],
        [-59, 73, 194, 64, 119, -132, 49, -65, 23, -45, -14, -17, -28, -8, -9, 0, -3],
        [11, 8, 10, 26, 93, 160, 3, -27, -39, -53, -60, -63, -32, -7, 20, 25, -6],
        [13, 9, 0, 7, 0, -13, 135, 105, -67, 3, -54, -10, -14, 8, -2, -9, 15],
        [1, 10, -20, 30, 79, 36, -9, 35, 131, 20, 30, 13, 10, 5, 3, -16, 22],
        [5, 3, -1, -1, -22, -28, -29, 100, 78, -22, -46, -63, -51, -17, 6, 17, -14],
        [-2, -10, -2, -22, -70, 26, 105, -78, 84, -23, -10, -27, -7, -2, -5, -4, -2],
    ]
)
