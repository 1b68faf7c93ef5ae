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


def read_layers(arrays: Mapping[str, np.ndarray], name: str = "") -> tuple[list[np.ndarray], list[np.ndarray]]:
    """A perceptron's weights and biases.

    An `MLP`'s own file has `weights_k` and `biases_k`. A speech model names its several networks, and has each layer
    as `name.k`, with the biases as a last row.
    """
    if not name:
        depths = range(int(arrays["layers"]))
        return [arrays[f"weights_{k}"] for k in depths], [arrays[f"biases_{k}"] for k in depths]
    layers = [arrays[f"{name}.0"]]
    while f"{name}.{len(layers)}" in arrays:
        layers.append(arrays[f"{name}.{len(layers)}"])
    return [layer[:-1] for layer in layers], [layer[-1] for layer in layers]
