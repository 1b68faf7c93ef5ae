"""Sentences spoken by VocalTractLab (Birkholz 2013), with its true tract. It only scores; nothing is fitted.

Its speaker is a German man, so the sentences are English with his nearest sounds.
"""

import tempfile
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import soxr
import vocaltractlab_cython as vtl
from scipy import signal

from statespeech.speech import Interval, Tier, tube
from statespeech.speech.acoustics.shapes import SECTIONS

RATE = 16_000
SENTENCES = {  # in X-SAMPA
    "She makes good coffee each morning": "S i m e k s g U d k O f i i tS m o n I N",
    "The big dog sat on a mat": "D @ b I g d O g s E t O n @ m E t",
    "My mother keeps bees in Devon": "m aI m a D @ k i p s b i z I n d E v @ n",
    "Put the spoon back in the cup": "p U t D @ s p u n b E k I n D @ k a p",
    "Seven boys found a golden key": "s E v @ n b OY z f aU n d @ g o l d @ n k i",
    "Nobody thinks the game is over": "n o b O d i T I N k s D @ g e m I z o v @",
    "Take a shiny copper penny": "t e k @ S aI n i k O p @ p E n i",
    "A young monkey chased the puppy": "@ j a N m a N k i tS e s t D @ p a p i",
    "Five ships leave the dock at noon": "f aI v S I p s l i v D @ d O k E t n u n",
    "Give Tom a bag of lemons": "g I v t O m @ b E g @ v l E m @ n z",
}
#: The parameter of VocalTractLab that is nearest to each articulator.
PARAMETERS = {
    "lip_aperture": "LD",
    "lip_protrusion": "LP",
    "tip_height": "TTY",
    "body_height": "TCY",
    "body_front": "TCX",
    "velum": "VO",
    "glottis": "XB",
}
PAUSE_SECONDS, SPECTRUM = 0.25, 4096


class Spoken(NamedTuple):
    samples: np.ndarray
    phones: Tier
    middles: np.ndarray  #: (N,) the frame in the middle of each phone
    areas: np.ndarray  #: (N, SECTIONS) in cm², in those frames
    resonances: np.ndarray  #: (N, 3) in Hz, with the nose sealed
    articulators: dict[str, np.ndarray]  #: (T,), in every frame


def sentences() -> list[Spoken]:
    rng = np.random.default_rng(0)
    return [speak(phones.split(), rng) for phones in SENTENCES.values()]


def is_vowel(label: str) -> bool:
    return label[0] in "aeiouEIOU@"


def speak(labels: list[str], rng: np.random.Generator) -> Spoken:
    usual = [0.06 if label == "@" else 0.04 * len(label) + (0.08 if is_vowel(label) else 0.045) for label in labels]
    seconds = np.round(usual * rng.uniform(0.8, 1.25, len(labels)), 3)
    script = zip(["", *labels, ""], [PAUSE_SECONDS, *seconds, PAUSE_SECONDS])
    with tempfile.TemporaryDirectory() as folder:
        segments, score, motor = (str(Path(folder, name)) for name in ("a.seg", "a.ges", "a.tsq"))
        Path(segments).write_text("".join(f"name = {name}; duration_s = {length};\n" for name, length in script))
        vtl.phoneme_file_to_gesture_file(segments, score)
        vtl.gesture_file_to_motor_file(score, motor)
        sound = vtl.gesture_file_to_audio(score)
        rows = [line.split() for line in Path(motor).read_text().splitlines() if line.strip() and line[0] != "#"][2:]
    constants = vtl.get_constants()
    samples = soxr.resample(sound, constants["sr_audio"], RATE)
    samples += rng.normal(0, samples.std() * 10**-2.5, len(samples))  # a quiet room
    frames = np.rint(np.arange(0, len(samples) / RATE, 0.01) * constants["sr_internal"]).astype(int)
    glottis, tract = (np.array(rows[k::2], float).take(frames, axis=0, mode="clip") for k in (0, 1))
    tract = np.array([vtl.tract_state_to_limited_tract_state(state) for state in tract])  # which stops at the walls
    values = _named("glottis", glottis) | _named("tract", tract)
    ends = PAUSE_SECONDS + np.cumsum(seconds)
    middles = np.rint(100 * (ends - seconds / 2)).astype(int)
    return Spoken(
        samples,
        Tier(1, "phones", [*map(Interval, ends - seconds, ends, labels)]),
        middles,
        np.array([_tube(state)[0] for state in tract[middles]]),
        np.array([_resonances(state, constants["sr_audio"]) for state in tract[middles]]),
        {name: values[parameter] for name, parameter in PARAMETERS.items()},
    )


def _named(part: str, states: np.ndarray) -> dict[str, Any]:
    return {parameter["name"]: column for parameter, column in zip(vtl.get_param_info(part), states.T)}


def _tube(state: np.ndarray) -> tuple[np.ndarray, float]:
    """The areas of equal sections, by averaging log area, and the length. All under 0.01 cm² counts as closed alike."""
    sections = vtl.tract_state_to_tube_state(state)
    ends = np.cumsum(sections["tube_length"])
    fine = sections["tube_area"][np.searchsorted(ends, (np.arange(8 * SECTIONS) + 0.5) * ends[-1] / (8 * SECTIONS))]
    return np.exp(np.log(np.maximum(fine, 0.01)).reshape(SECTIONS, -1).mean(axis=1)), ends[-1]


def _resonances(state: np.ndarray, rate: float) -> np.ndarray:
    """The peaks of its transfer function. A closed tract has none of its own, so it gets the poles of its areas."""
    if vtl.tract_state_to_tube_state(state)["tube_area"].min() < 0.05:
        return tube.resonances(*_tube(state), count=3)[0]
    sealed = state.copy()
    _named("tract", sealed[None])["VO"][:] = -0.1
    magnitude = vtl.tract_state_to_transfer_function(sealed, SPECTRUM)["magnitude_spectrum"][: SPECTRUM // 2]
    hertz = signal.find_peaks(magnitude)[0] * rate / SPECTRUM
    return hertz[hertz > 120][:3]
