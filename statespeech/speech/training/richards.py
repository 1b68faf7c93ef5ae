"""Train the networks of a `richards` model on synthetic voices, analysed by its own front end."""

from collections.abc import Sequence

import numpy as np

import statespeech as ss
from statespeech.speech.acoustics import regions, tube
from statespeech.speech.models import richards
from statespeech.speech.models.files import pack
from statespeech.speech.training import voices
from statespeech.speech.training.mlp import fit_mlp

SHORTEST, LONGEST = 11.5, 20.0  # cm
START_LENGTHS = (-0.7, -0.2, 0.2, 0.7)
READOUT_LAYERS = (30, 30)


def train(seed: int = 0, examples: int = 60_000, steps: int = 30_000) -> dict[str, np.ndarray]:
    """The shipped model's arrays: four parameters of the Distinctive Regions Model, and the length."""
    rng = np.random.default_rng(seed)
    squashed = rng.uniform(-1, 1, (examples, 5))
    # The log areas and the log length are linear in the squashed state.
    slopes = np.zeros((5, 31))
    slopes[:4, :30], slopes[4, 30] = regions.LOG_AREA_BASIS, np.log(LONGEST / SHORTEST) / 2
    centre = np.log([*[regions.NEUTRAL_AREA] * 30, np.sqrt(LONGEST * SHORTEST)])
    shape = np.exp(squashed @ slopes + centre)
    areas, length = shape[:, :-1], shape[:, -1]
    tables = {"cepstra": speak(areas, length, rng), "formants": tube.resonances(areas, length)[0]}
    entries = np.arctanh(regions.codebook(5, extent=0.8))
    return {
        # The paper begins with a linear network, whose single minimum would undo the choice of starts.
        **fit_networks(squashed, tables, [(10, 10), (30, 30)], steps, seed),
        **pack_squashed("shape", ss.MLP([slopes], [centre])),
        "codebooks": np.array([np.c_[entries, np.full(len(entries), start)] for start in START_LENGTHS]),
        # The length changes slowly.
        "a1": np.array([-1.6, -1.6, -1.6, -1.6, -0.9995]),
        "a2": np.array([0.64, 0.64, 0.64, 0.64, 0.0]),
        "drive": np.array([0.05, 0.05, 0.05, 0.05, 0.01]),
        # Real tracts are not four-parameter tubes. This is set so that 90% intervals hold on real vowels.
        "model_error": np.array(0.055),
    }


def speak(areas: np.ndarray, length: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The cepstra (N, 10) of areas (N, S) and lengths (N,), each in a random voice."""
    batches = zip(*(np.array_split(table, -(-len(areas) // 2000)) for table in (areas, length)))
    sounds = (voices.frames(shapes, lengths, rng, richards.WINDOW) for shapes, lengths in batches)
    return np.concatenate([richards.cepstra(richards.power_spectra(sound)) for sound in sounds])


def fit_networks(
    squashed: np.ndarray, tables: dict[str, np.ndarray], hidden: Sequence[Sequence[int]], steps: int, seed: int
) -> dict[str, np.ndarray]:
    """The networks from parameters (N, p) in (-1, 1) to the "cepstra", and the covariance of the last one's errors.

    Those of a `Readout` are fitted too, for any "shape" (areas, then length) and "formants" among the tables.
    """
    *coarse, h = (fit_mlp(squashed, tables["cepstra"], layers, steps=steps, seed=seed) for layers in hidden)
    arrays = pack_squashed("h", h) | {"noise": np.cov((tables["cepstra"] - h(squashed)).T)}
    for stage, network in enumerate(coarse):
        arrays |= pack_squashed(f"coarse{stage}", network)
    for name, values in {"shape": tables.get("shape"), "resonances": tables.get("formants")}.items():
        if values is not None:
            arrays |= pack_squashed(name, fit_mlp(squashed, np.log(values), READOUT_LAYERS, steps=steps, seed=seed))
    return arrays


def pack_squashed(name: str, network: ss.MLP) -> dict[str, np.ndarray]:
    """An identity layer in front puts a tanh between the state and the network."""
    size = len(network.weights[0])
    return pack(name, ss.MLP([np.eye(size), *network.weights], [np.zeros(size), *network.biases]))
