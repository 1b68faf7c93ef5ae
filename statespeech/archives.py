"""Read the .npz archives that hold networks, speech models and recognisers."""

from collections.abc import Mapping
from os import PathLike

import numpy as np


def read_arrays(path: str | PathLike[str]) -> dict[str, np.ndarray]:
    """Every array by its name, with no pickles. Damage of any kind is a ValueError."""
    with open(path, "rb") as file:
        try:
            return dict(np.lib.npyio.NpzFile(file, allow_pickle=False))
        except Exception as error:  # the zip and .npy readers raise a dozen kinds, by where the damage lies
            raise ValueError(str(error) or "it is cut short") from error


def require_version(arrays: Mapping[str, np.ndarray], readable: int) -> None:
    if (version := int(arrays["format_version"])) != readable:
        raise ValueError(f"it has format version {version}, and this release reads {readable}")
