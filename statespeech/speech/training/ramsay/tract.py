"""Train h, the network from a posture to the lossy tube's log resonances."""

import numpy as np

from statespeech.speech.acoustics import tube
from statespeech.speech.articulation.articulators import INDEX, RANGE, REST, SHAPING
from statespeech.speech.articulation.geometry import area_function
from statespeech.speech.articulation.phonetics import LETTERS, Vowel
from statespeech.speech.articulation.targets import regime_targets, stage_targets
from statespeech.speech.models.files import pack
from statespeech.speech.training.mlp import fit_mlp

LAYERS, STEPS = (32, 32), 200_000
# A closure parts the tube into cavities whose resonances cross. Least squares would spend the network on those kinks.
HUBER = 0.1


def train_tract(seed: int = 0, steps: int = STEPS) -> dict[str, np.ndarray]:
    """The arrays of the network `h`."""
    postures = random_postures(np.random.default_rng(seed), steps)[:, :SHAPING]
    log_resonances = np.log(tube.resonances(*area_function(postures))[0])
    return pack("h", fit_mlp(postures, log_resonances, LAYERS, steps=steps, seed=seed, huber=HUBER))


def random_postures(rng: np.random.Generator, count: int) -> np.ndarray:
    """(count, 11): scattered about the way from any vowel to any sound, in tracts of 10 to 22 cm."""
    letters = np.array([stage_targets([sound])[0] for sound in LETTERS.values()])
    is_vowel = [isinstance(sound, Vowel) for sound in LETTERS.values()]
    vowels = rng.choice(letters[is_vowel, 0], count)
    means, spreads = rng.choice(np.concatenate([letters, regime_targets()]), count).swapaxes(0, 1)
    # The articulators that the second sound leaves free stay with the vowel.
    progress = np.clip(rng.uniform(-0.2, 1.3, (count, 1)), 0, 1) * (spreads < RANGE)
    scatter = RANGE * rng.uniform(0.3, 1.1, (count, 1)) * rng.standard_normal((count, len(REST)))
    postures = vowels + progress * (means - vowels) + scatter
    postures[:, INDEX["larynx_width"]] = rng.normal(0, 1.8 * RANGE[INDEX["larynx_width"]], count)
    postures[:, INDEX["size"]] = rng.uniform(-0.52, 0.25, count)
    return postures
