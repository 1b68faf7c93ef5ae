"""The shipped speech models, and the files that hold them: named arrays in an .npz, with no pickles."""

from collections.abc import Mapping
from functools import lru_cache
from importlib import import_module
from os import PathLike
from pathlib import Path

import numpy as np

import statespeech as ss
from statespeech.archives import read_arrays, read_layers
from statespeech.speech.io.atomic import replacing
from statespeech.speech.models.speech_model import SpeechModel

FORMAT_VERSION = 1
WEIGHTS = Path(__file__).parents[1] / "weights"
#: Each kind of model, the default first: the module with its `build(arrays)`, and the one with its `train(seed)`.
KINDS = {
    "ramsay": ("statespeech.speech.models.ramsay.model", "statespeech.speech.training.ramsay.model"),
    "resonance": ("statespeech.speech.models.resonance.model", "statespeech.speech.training.resonance.model"),
    "richards": ("statespeech.speech.models.richards", "statespeech.speech.training.richards"),
}
DEFAULT = next(iter(KINDS))
SHIPPED = {kind: WEIGHTS / f"{kind}.npz" for kind in KINDS}


def load_model(model: str | PathLike[str] | SpeechModel | None = None) -> SpeechModel:
    """The speech model with this shipped name or in this file; by default, the most accurate shipped one."""
    if isinstance(model, SpeechModel):
        return model
    path = model_path(model)
    if model is None or model in KINDS:
        return _read(path, ())
    status = path.stat()
    return _read(path, (status.st_size, status.st_mtime_ns, status.st_ctime_ns))


def model_path(model: str | PathLike[str] | None = None) -> Path:
    """The file that holds a speech model."""
    if model is None or model in KINDS:
        return SHIPPED[str(model or DEFAULT)]
    if not Path(model).is_file():
        raise ValueError(f"No speech model {str(model)!r}: give a model file or one of {', '.join(KINDS)}.")
    return Path(model).absolute()


def save_model(path: str | PathLike[str], kind: str, arrays: Mapping[str, np.ndarray]) -> None:
    """Write the arrays from which a model of this kind is built."""
    with replacing(path) as partial, open(partial, "wb") as file:
        np.savez_compressed(file, **{"format_version": FORMAT_VERSION, "kind": kind, **arrays})  # type: ignore[arg-type]


def pack(name: str, network: ss.MLP) -> dict[str, np.ndarray]:
    """A network's layers as named arrays, each its weights with its biases as a last row."""
    layers = zip(network.weights, network.biases)
    return {f"{name}.{k}": np.vstack(layer).astype(np.float32) for k, layer in enumerate(layers)}


def unpack(arrays: Mapping[str, np.ndarray], name: str) -> ss.MLP:
    """The network that `pack` stored. It reads the leading states, so a user's g may add more after them."""
    weights, biases = read_layers(arrays, name)
    return ss.MLP(weights, biases, states=range(len(weights[0])))


@lru_cache(maxsize=16)
def _read(path: Path, version_on_disk: tuple[int, ...]) -> SpeechModel:
    try:
        arrays = read_arrays(path)
        version = int(arrays.pop("format_version"))
        kind = str(arrays.pop("kind"))
        if version == FORMAT_VERSION and kind in KINDS:
            return import_module(KINDS[kind][0]).build(arrays)
    except KeyError as error:
        raise ValueError(f"{path} is damaged or is not a speech model: it lacks {error}.") from error
    except (ValueError, TypeError, IndexError) as error:
        raise ValueError(f"{path} is damaged or is not a speech model: {error}") from error
    raise ValueError(
        f"{path} holds a {kind!r} model in format {version}; "
        f"this release reads format {FORMAT_VERSION} of {', '.join(KINDS)}."
    )
