"""Train a model like `richards` for a user's own synthesiser, tract geometry or paired measurements."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

import statespeech as ss
from statespeech.speech.acoustics import tube
from statespeech.speech.models.files import load_model, save_model
from statespeech.speech.models.richards import CEPSTRA, WINDOW, cepstra, power_spectra
from statespeech.speech.models.richards_cost import per_parameter, richards_cost
from statespeech.speech.models.speech_model import SpeechModel

FEWEST_EXAMPLES = 500  # with fewer, the networks learn the examples by heart and the error bars mean nothing
CODEBOOKS, ENTRIES = 4, 625


def train_model(
    path: str | PathLike[str],
    parameters: ArrayLike,
    *,
    areas: ArrayLike | None = None,
    length: ArrayLike = 17.5,
    sounds: ArrayLike | None = None,
    cepstra: ArrayLike | None = None,
    formants: ArrayLike | None = None,
    hidden: Sequence[Sequence[int]] = ((10, 10), (30, 30)),
    k: float | None = None,
    a1: ArrayLike = -1.6,
    a2: ArrayLike = 0.64,
    drive: ArrayLike = 0.05,
    steps: int = 30_000,
    seed: int = 0,
) -> SpeechModel:
    """Train a hierarchy of networks from articulatory parameters to sound, and save it as a model for `track`.

    Args:
        path: the model file to write.
        parameters: (N, p) examples in any units, which should cover every shape that is to be tracked.
        areas: (N, S) in cm², equal sections, glottis first; with `length`, (N,) or one number, in cm.
        sounds: (N, 400 or more) steady audio at 16 kHz. Or give `cepstra` (N, 10) from `PlpFrontEnd`. With neither,
            the areas are spoken by random synthetic voices.
        formants: (N, 4) in Hz. By default they are the resonances of the areas.
        hidden: each network's hidden layers, coarsest first. () is a linear network.
        k, a1, a2, drive: as in `richards_cost`, for the parameters scaled to (-1, 1) and stretched by artanh.
            Without k, the misfit is weighed by the covariance of the last network's errors.

    Rows with a NaN are left out. What is not given, and does not follow from the areas, is NaN in the tracks.
    """
    from statespeech.speech.training import richards  # it loads SciPy, which would slow every start

    if Path(path).is_dir():
        raise IsADirectoryError(f"{path} is a folder: give the name of the model file to write.")
    if not hidden or not all(np.ndim(layers) == 1 and all(units > 0 for units in layers) for layers in hidden):
        raise ValueError(f"hidden must list each network's layers, such as [(), (10, 10), (30, 30)], not {hidden!r}.")
    if not (isinstance(steps, int | np.integer) and steps >= 100):
        raise ValueError(f"steps must be a whole number of 100 or more, not {steps!r}.")
    if (sounds is not None and cepstra is not None) or (sounds is None and cepstra is None and areas is None):
        raise ValueError("Say how the examples sound: give either sounds or cepstra, or else areas.")
    given = {"parameters": parameters, "areas": areas, "sounds": sounds, "cepstra": cepstra, "formants": formants}
    tables = _complete_rows({name: table for name, table in given.items() if table is not None}, length)

    low, high = tables["parameters"].min(axis=0), tables["parameters"].max(axis=0)
    if (low == high).any():
        raise ValueError(f"Column {np.argmax(low == high)} of the parameters never changes: leave it out.")
    size, centre, half = len(low), (high + low) / 2, (high - low) / 2
    settings = {name: per_parameter(name, value, size) for name, value in {"a1": a1, "a2": a2, "drive": drive}.items()}
    if (settings["drive"] <= 0).any():
        raise ValueError(f"drive must be positive, not {drive!r}.")
    if k is not None:
        settings["noise"] = richards_cost(size, k, a1, a2, drive)["w"].std ** 2 * np.eye(CEPSTRA)  # type: ignore[arg-type]

    rng, squashed = np.random.default_rng(seed), (tables["parameters"] - centre) / half
    if "cepstra" not in tables:
        tables["cepstra"] = richards.speak(tables["areas"], tables["length"][:, 0], rng)
    if "areas" in tables:
        tables["shape"] = np.c_[tables["areas"], tables["length"]]
        if "formants" not in tables:
            tables["formants"] = tube.resonances(tables["areas"], tables["length"][:, 0])[0]
    arrays = richards.fit_networks(squashed, tables, hidden, steps, seed) | settings
    arrays |= richards.pack_squashed("parameters", ss.MLP([np.diag(half)], [centre]))
    # Starts at several lengths escape the commonest local minimum, which is a tract of the wrong size.
    groups = np.array_split(np.argsort(tables["length"][:, 0] + 1e-9 * rng.random(len(squashed))), CODEBOOKS)
    entries = [squashed[rng.choice(group, min(ENTRIES, len(groups[-1])), replace=False)] for group in groups]
    arrays |= {"codebooks": np.arctanh(0.9 * np.array(entries)), "model_error": np.array(0.0)}
    save_model(path, "richards", arrays)
    return load_model(Path(path))


def _complete_rows(given: dict[str, ArrayLike], length: ArrayLike) -> dict[str, np.ndarray]:
    """The examples as checked tables, with sounds turned into cepstra, less the rows that have a NaN."""
    tables = {name: np.asarray(table, float) for name, table in given.items()}
    count = len(np.atleast_1d(tables["parameters"]))
    tables["length"] = np.full((count, 1), length, float) if np.ndim(length) == 0 else np.c_[length].astype(float)
    for name, table in tables.items():
        width = {"cepstra": CEPSTRA, "formants": 4, "length": 1}.get(name)
        if table.ndim != 2 or table.shape != (count, width or table.shape[1] or 1):
            raise ValueError(f"{name} has shape {table.shape}, but needs ({count}, {width or 'columns'}).")
        if np.isinf(table).any() or (name in ("areas", "length", "formants") and (table <= 0).any()):
            raise ValueError(f"{name} must be finite, and areas, lengths and formants positive. Mark gaps with NaN.")
    if "sounds" in tables:
        sounds = tables.pop("sounds")
        if (spare := sounds.shape[1] - WINDOW) < 0:
            raise ValueError(f"Each sound needs {WINDOW} samples at 16 kHz, but has {sounds.shape[1]}.")
        tables["cepstra"] = cepstra(power_spectra(sounds[:, spare // 2 :][:, :WINDOW]))
    complete = ~np.any([np.isnan(table).any(axis=1) for table in tables.values()], axis=0)
    if complete.sum() < FEWEST_EXAMPLES:
        raise ValueError(f"Training needs {FEWEST_EXAMPLES} examples with no NaN or silence, but has {complete.sum()}.")
    if "cepstra" in tables and np.linalg.matrix_rank(np.cov(tables["cepstra"][complete].T)) < CEPSTRA:
        raise ValueError("The examples' sounds hardly differ, so they say nothing about the parameters.")
    return {name: table[complete] for name, table in tables.items()}
