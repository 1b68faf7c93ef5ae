"""Read the .npz archives that hold networks, speech models and recognisers."""

from os import PathLike

import numpy as np


def read_arrays(path: str | PathLike[str]) -> dict[str, np.ndarray]:
    """Every array by its name, with no pickles. Damage of any kind is a ValueError."""
    with open(path, "rb") as file:
        try:
            return dict(np.lib.npyio.NpzFile(file, allow_pickle=False))
        except Exception as error:  # the zip and .npy readers raise a dozen kinds, by where the damage lies
            raise ValueError(str(error) or "it is cut short") from error
