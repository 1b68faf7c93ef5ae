"""Train the networks of the `richards` model on synthetic voices, heard through its own front end."""

import numpy as np

import statespeech as ss
from statespeech.speech import regions, richards, tube, voice
from statespeech.speech.model_files import pack
from statespeech.speech.training import fit_mlp

SHORTEST, LONGEST = 11.5, 20.0  # cm


def train(seed: int = 0, examples: int = 60_000, steps: int = 30_000) -> dict[str, np.ndarray]:
    """The arrays that `richards.build` takes."""
    rng = np.random.default_rng(seed)
    squashed = rng.uniform(-1, 1, (examples, 5))
    # The log areas and the log length are linear in the squashed state.
    slopes = np.zeros((5, 31))
    slopes[:4, :30], slopes[4, 30] = regions.LOG_AREA_BASIS, np.log(LONGEST / SHORTEST) / 2
    centre = np.log([*[regions.NEUTRAL_AREA] * 30, np.sqrt(LONGEST * SHORTEST)])
    shape = np.exp(squashed @ slopes + centre)
    batches = np.array_split(shape, -(-examples // 2000))
    sounds = (voice.frames(batch[:, :-1], batch[:, -1], rng, richards.WINDOW) for batch in batches)
    cepstra = np.concatenate([richards.cepstra(richards.power_spectra(sound)) for sound in sounds])
    formants = tube.resonances(shape[:, :-1], shape[:, -1])[0]

    h = fit_mlp(squashed, cepstra, (30, 30), steps=steps, seed=seed)
    return {
        **_pack_squashed("h", h),
        # The paper begins with a linear network, whose single minimum would undo the choice of starts.
        **_pack_squashed("coarse0", fit_mlp(squashed, cepstra, (10, 10), steps=steps, seed=seed)),
        **_pack_squashed("resonances", fit_mlp(squashed, np.log(formants), (30, 30), steps=steps, seed=seed)),
        **_pack_squashed("shape", ss.MLP([slopes], [centre])),
        "noise": np.cov((cepstra - h(squashed)).T),
    }


def _pack_squashed(name: str, network: ss.MLP) -> dict[str, np.ndarray]:
    """An identity layer in front puts a tanh between the state and the network."""
    return pack(name, [np.eye(5), *network.weights], [np.zeros(5), *network.biases])
