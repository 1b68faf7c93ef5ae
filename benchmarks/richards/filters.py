"""The experiment that joins the two papers: every method on simulated speech whose shapes are known."""

from collections.abc import Callable
from functools import partial
from statistics import NormalDist

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.signal import find_peaks
from scipy.stats import norm

import statespeech as ss
from benchmarks.richards.cost import rms
from benchmarks.richards.race import timed
from benchmarks.richards.report import Section, figure, table
from statespeech import speech
from statespeech.speech.acoustics import tube
from statespeech.speech.training import voices

SENTENCES, FRAMES, PARTICLES = 20, 150, 2000
EDGES = np.linspace(-2, 2, 61)
NAMES = ("parameter 1", "parameter 2", "parameter 3", "parameter 4", "length")


def _methods(model: speech.SpeechModel) -> dict[str, Callable[[speech.Frames], ss.Posterior]]:
    def by(method: object) -> Callable[[speech.Frames], ss.Posterior]:
        return partial(model.infer, method=method, seed=1)

    return {
        "Analysis-by-synthesis": by(model.method),
        "EKF, smoothing": by(ss.EKF()),
        "EKF, filtering": lambda frames: ss.filter(model.model, frames.t, frames.y, ss.EKF()),
        "Kushner–Stratonovich": by(ss.KushnerStratonovich(PARTICLES)),
        "Zakai": by(ss.Zakai(PARTICLES)),
    }


def _speak(shapes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Audio at 16 kHz from the log areas and log length (T, 31) of a tract, every 10 ms."""
    areas, length = np.exp(shapes[:, :-1]), np.exp(shapes[:, -1])
    frequency, bandwidth = tube.resonances(areas, length, count=10)
    pitch = voices.typical_pitch(length[:1], rng) * np.array([[1.1, 0.9]])
    pulses, _ = voices.glottal_source(pitch, 160 * (len(shapes) - 1), rng)
    sound = voices.unit_power(voices.resonate(pulses, frequency[None], bandwidth[None] + 20))
    return (sound + 0.003 * voices.white_noise(rng, sound.shape))[0]


def _score(model: speech.SpeechModel, method: Callable, heard: list[speech.Frames], shapes: np.ndarray) -> list[str]:
    """The error of the log areas, how often their 90% intervals hold, and the time."""
    method(heard[0])  # compiles
    microseconds, posteriors = timed(lambda: [method(frames) for frames in heard])
    errors, spreads = [], []
    for frames, posterior, shape in zip(heard, posteriors, shapes):
        tract = model.readout(posterior.mean, posterior.cov, frames)
        errors.append((np.log(tract.areas) - shape[: len(frames.t), :-1])[frames.voiced])
        spreads.append(tract.log_area_std[frames.voiced])
    covered = np.mean(np.abs(np.concatenate(errors)) < NormalDist().inv_cdf(0.95) * np.concatenate(spreads))
    each = microseconds / sum(len(frames.t) for frames in heard)
    return [f"{rms(np.concatenate(errors)):.3f}", f"{covered:.0%}", f"{each:.0f}"]


def _two_peaks(model: speech.SpeechModel, draws: int = 300) -> str:
    """Draw the first frame, among many, whose posterior has the clearest second peak."""
    first = ss.simulate(model.model, [0.0], paths=draws, seed=2)
    prior = model.model.start.sample(300_000, np.random.default_rng(0))[:, :5]
    whiten = np.linalg.inv(np.linalg.cholesky(model.model.w.cov)).T
    sounds = (model.model.h(prior) @ whiten).astype("f")
    halves, bins = np.sum(sounds**2, axis=1) / 2, np.digitize(prior.T.copy(), EDGES[1:-1])

    def weigh(y: np.ndarray) -> np.ndarray:
        logs = sounds @ (y @ whiten).astype("f") - halves
        return np.exp(np.maximum(logs - logs.max(), -60))

    def marginal(places: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return gaussian_filter1d(np.bincount(places, weights, len(EDGES) - 1), 1) / weights.sum() / np.diff(EDGES)

    found = []
    for draw, y in enumerate(first.y[:, 0]):
        weights = weigh(y)
        for state, density in enumerate(marginal(places, weights) for places in bins):
            heights = np.sort(find_peaks(density / density.max(), prominence=0)[1]["prominences"])
            found.append((heights[-2] if len(heights) > 1 else 0, draw, state))
    _, draw, state = max(found)
    other = max(one for one in found if one[1] == draw and one[2] != state)[2]

    frames, weights = speech.Frames(np.zeros(1), first.y[draw], None, np.ones(1, bool)), weigh(first.y[draw, 0])
    cloud = ss.filter(model.model, frames.t, frames.y, ss.Zakai(20_000), keep="particles", seed=1)
    centres, truth = (EDGES[1:] + EDGES[:-1]) / 2, first.x[draw, 0]
    with figure("peaks.png", 7.6, 2.8, colours=256) as drawing:
        joint, alone = drawing.subplots(1, 2, width_ratios=(2, 3))
        joint.hist2d(prior[:, state], prior[:, other], [EDGES, EDGES], weights=weights, cmap="gray_r")
        alone.fill_between(centres, marginal(bins[state], weights), color="0.8", label="exact")
        places = np.digitize(cloud.particles[0, :, state], EDGES[1:-1])
        alone.plot(centres, marginal(places, cloud.weights[0]), "C2", label="20,000 particles")
        for name in ("Analysis-by-synthesis", "EKF, filtering"):
            posterior = _methods(model)[name](frames)
            alone.plot(centres, norm.pdf(centres, posterior.mean[0, state], posterior.std[0, state]), label=name)
            joint.plot(*posterior.mean[0, [state, other]], "o")
        joint.plot(*truth[[state, other]], "r+", markersize=9)
        alone.axvline(truth[state], color="r", linewidth=1, label="truth")
        joint.set(xlabel=NAMES[state], ylabel=NAMES[other], xlim=(-1.5, 1.5), ylim=(-1.5, 1.5))
        alone.set(xlabel=NAMES[state], ylabel="posterior density", xlim=(-1.5, 1.5), ylim=(0, None))
        drawing.legend(loc="outside right center")
    share = len({draw for height, draw, _ in found if height > 0.2}) / draws
    return (
        f"At the first frame of a sound, {share:.0%} of {draws} simulated posteriors have a second peak that stands a "
        "fifth as high as the first above the valley between them. This is the clearest. The exact law comes from "
        "weighting 300,000 draws of the prior. Particles can hold both peaks; a Gaussian method reports one."
    )


def section() -> Section:
    model, rng = speech.load_model("richards"), np.random.default_rng(0)
    truth = ss.simulate(model.model, model.front_end.times(FRAMES), paths=SENTENCES, seed=0)
    shapes = model.readout.shape(truth.x)
    ideal = [speech.Frames(truth.t, y, None, np.ones(FRAMES, bool)) for y in truth.y]
    audio = [model.front_end(_speak(shape, rng), voices.RATE) for shape in shapes]
    rows = [
        [name, *_score(model, method, ideal, shapes), *_score(model, method, audio, shapes)[:2]]
        for name, method in _methods(model).items()
    ]
    return Section(
        "Analysis-by-synthesis beside the filters",
        [],
        [
            f"The shipped [`richards` model](../guides/speech-models.md) simulates {SENTENCES} moving tracts "
            f"of {FRAMES} frames. "
            "Each method sees first the model's own noisy cepstra, and then audio from those tracts, spoken in a "
            "random voice. The error is the rms of the log areas, where guessing a uniform tube gives "
            f"{rms(shapes[..., :-1] - model.readout.shape(np.zeros(10))[:-1]):.2f}, and coverage is that of their 90% "
            "intervals. The first two methods use the whole sentence and the others only its past. The particle "
            f"filters have {PARTICLES:,} particles and share one engine, so one seed gives both the same estimates. "
            "Audio breaks the model's assumption of fresh noise in each frame, since a voice's quirks persist.",
            table(["Method", "Error", "Coverage", "µs a frame", "Error on audio", "Coverage on audio"], rows),
            _two_peaks(model),
            "![A posterior with two peaks](richards/peaks.png)",
        ],
    )
