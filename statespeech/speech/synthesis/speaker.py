"""Stochastic articulatory synthesis: simulate the gesture model along a score, and sound the result."""

from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

import statespeech as ss
from statespeech.speech.acoustics.source_filter import upsample, usual_pitch
from statespeech.speech.io.textgrids import Interval
from statespeech.speech.measurement.labels import composed
from statespeech.speech.models.gestures import HALFWAY, STIFFNESS, diffusion, drift, stationary_std
from statespeech.speech.synthesis.articulators import MODES, log_formants, tract_areas
from statespeech.speech.synthesis.score import Gesture, Score, gestures_of
from statespeech.speech.synthesis.sound import FRAME, HOP, check_length, check_pitch, fade, phonate, poles
from statespeech.speech.synthesis.take import Take
from statespeech.speech.synthesis.targets import ENGLISH, PAUSE, REFERENCE_LENGTH, Target, Targets, english_name

# For each articulator and then log pitch, at a variability of 1:
WANDER = np.r_[np.full(MODES, 0.012), 0.006]  # the deviation about a target
SCATTER = np.r_[np.full(MODES, 0.025), 0.02]  # the deviation of the target that each gesture aims for
DECLINATION = (1.1, 0.87)  # of the pitch, over a score that gives none
PEAK = 0.7


class Plan(NamedTuple):
    """A score laid out in frames."""

    time: np.ndarray  #: (T,)
    aims: np.ndarray  #: (T, MODES + 1): the articulators' targets and log pitch's, each held until the next frame
    gesture: np.ndarray  #: (T,) the number of the gesture that is aimed for
    voiced: np.ndarray  #: (T,)
    intervals: tuple[Interval, ...]


@dataclass(frozen=True, eq=False)
class Speaker:
    """A tract, a voice, and a way of moving.

    Args:
        length: of the tract, from 7 to 25 cm.
        pitch: the usual one in Hz. By default it suits the length: 120 at 17.5 cm, and 260 at 13 cm.
        targets: labels of your own, which add to the English ones or replace them.
        variability: scales every random movement; 0 gives the same trajectory each time.
        stiffness: the articulators' natural frequency in rad/s. Lower values undershoot short gestures.
    """

    length: float = REFERENCE_LENGTH
    pitch: float | None = None
    targets: Targets = field(default_factory=dict)
    variability: float = 1.0
    stiffness: float = STIFFNESS

    def __post_init__(self) -> None:
        check_length(self.length)
        check_pitch(self.usual_pitch)
        if not 0 <= self.variability <= 20:
            raise ValueError(f"variability must be from 0 to 20, not {self.variability:g}")
        if not 1 <= self.stiffness <= 1000:
            raise ValueError(f"stiffness must be from 1 to 1000 rad/s, not {self.stiffness:g}")
        vars(self)["targets"] = {composed(label): stages for label, stages in self.targets.items()}

    @property
    def usual_pitch(self) -> float:
        return min(usual_pitch(self.length), 450) if self.pitch is None else self.pitch

    @cached_property
    def model(self) -> ss.Model:
        """The gesture model of the articulators and log pitch, then their velocities; `u` is their target."""
        return ss.Model(
            g=lambda x, t, p, u: drift(x, u, p.stiffness),
            h=lambda x, t: x[:1],
            v=diffusion(self.variability * WANDER, self.stiffness),
            w=ss.PerSample(1.0),
            x0=ss.Gaussian(np.zeros(2 * MODES + 2), std=stationary_std(self.variability * WANDER, self.stiffness)),
            params={"stiffness": float(self.stiffness)},
        )

    def postures(self, label: str) -> np.ndarray:
        """The articulators (stages, MODES) that a label aims for."""
        stages = self.targets.get(composed(label), ENGLISH.get(english_name(label)))
        if not stages:
            raise ValueError(f"There is no target {label!r}: choose from {' '.join([*self.targets, *ENGLISH, PAUSE])}.")
        stages = [stages] if isinstance(stages, Target) else stages
        try:
            return np.array([_posture(each, self.length) for each in stages])
        except ValueError as error:
            raise ValueError(f"The target {label!r} is out of reach: {error}.") from None

    def formants(self, label: str) -> np.ndarray:
        """F1 to F4 (stages, 4), in Hz, that a label aims for in this tract."""
        return np.exp(log_formants(self.postures(label), self.length, 4))

    def plan(self, score: Score) -> Plan:
        """Lay out a score. Each movement starts early, so that it is half done at the gestures' boundary."""
        gestures = gestures_of(score)
        edges = np.cumsum([0.0, *(gesture.seconds for gesture in gestures)]).round(9)
        time = np.arange(np.ceil(edges[-1] / FRAME - 1e-6) + 1) * FRAME
        spoken = np.array([k for k, gesture in enumerate(gestures) if gesture.label != PAUSE])
        early = time + HALFWAY / self.stiffness + FRAME / 2
        # The next gesture is prepared in the silence before it.
        turns = (edges[spoken[:-1] + 1] * 2 + edges[spoken[1:]]) / 3
        current = np.searchsorted(turns, early, side="right")
        firsts = np.searchsorted(current, np.arange(len(spoken) + 1))
        aims = np.empty((len(time), MODES + 1))
        for k, first, last in zip(spoken, firsts, firsts[1:]):
            progress = (early[first:last] - edges[k]) / gestures[k].seconds
            aims[first:last, :MODES] = _through(self.postures(gestures[k].label), progress)
        aims[:, MODES] = self._log_pitch(gestures, edges, early)
        voiced = np.isin(np.searchsorted(edges, time + 1e-9) - 1, spoken)
        intervals = tuple(Interval(float(edges[k]), float(edges[k + 1]), gestures[k].label) for k in spoken)
        return Plan(time, aims, current, voiced, intervals)

    def say(self, score: Score | Plan, seed: int | tuple[int, ...] | None = None) -> Take:
        """One take of a score."""
        plan, rng = score if isinstance(score, Plan) else self.plan(score), np.random.default_rng(seed)
        scatter = self.variability * SCATTER * rng.standard_normal((len(plan.intervals), MODES + 1))
        aims = plan.aims + scatter[plan.gesture]
        # The model is linear, so it may be run about the first aim.
        moved = ss.simulate(self.model, plan.time, inputs=aims - aims[0], seed=int(rng.integers(2**63))).x
        return self.sound(plan, aims[0] + moved[:, : MODES + 1], rng)

    def sound(self, plan: Plan, path: np.ndarray, rng: np.random.Generator) -> Take:
        """The take in which the articulators and log pitch follow this path (T, MODES + 1)."""
        areas = tract_areas(path[:, :MODES])
        pitch = np.exp(path[:, MODES])
        frequency, bandwidth = poles(areas, self.length)
        samples = phonate(frequency, bandwidth, pitch, rng) * upsample(fade(plan.voiced), HOP)
        samples *= PEAK / (np.abs(samples).max() or 1)
        length = np.full(len(areas), float(self.length))
        return Take(plan.time, plan.voiced, frequency[:, :4], pitch, areas, length, samples, plan.intervals)

    def _log_pitch(self, gestures: list[Gesture], edges: np.ndarray, time: np.ndarray) -> np.ndarray:
        points = [((edges[k] + edges[k + 1]) / 2, each.pitch) for k, each in enumerate(gestures) if each.pitch]
        when, hertz = zip(*points or zip(edges[[0, -1]], self.usual_pitch * np.array(DECLINATION)))
        return np.interp(time, when, np.log(hertz))


def synthesise(score: Score, takes: int = 1, speaker: Speaker | None = None, seed: int | None = None) -> list[Take]:
    """Different takes of one score. With a seed, take k is the same however many are asked for."""
    if takes < 1:
        raise ValueError(f"Ask for at least one take, not {takes}.")
    speaker = speaker or _USUAL_SPEAKER
    plan = speaker.plan(score)
    return [speaker.say(plan, None if seed is None else (seed, k)) for k in range(takes)]


def _through(stages: np.ndarray, progress: np.ndarray) -> np.ndarray:
    """Hold the first stage for a quarter of the gesture, and glide through the rest to reach the last at 85%."""
    position = np.interp(progress, [0.25, 0.85], [0, len(stages) - 1])
    return np.maximum(1 - np.abs(position[:, None] - np.arange(len(stages))), 0) @ stages


_posture = lru_cache(1024)(Target.posture)
_USUAL_SPEAKER = Speaker()
