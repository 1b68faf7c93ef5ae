"""Decode or align continuous voiced speech: a hidden chain switches the gesture model's target.

The state is log F1 to F3, their velocities, and the speaker's size, which raises all three together.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from os import PathLike

import numpy as np

import statespeech as ss
from statespeech.speech.io.audio import Audio, Recording
from statespeech.speech.io.textgrids import Interval, write_textgrid
from statespeech.speech.models.gestures import HALFWAY, STIFFNESS, diffusion, drift
from statespeech.speech.recognition.chains import PAUSE, Chain, any_order, in_order
from statespeech.speech.result import Track
from statespeech.speech.synthesis import ENGLISH, Speaker
from statespeech.speech.synthesis.score import Score, gestures_of
from statespeech.speech.synthesis.targets import PAUSE as PAUSE_LABEL
from statespeech.speech.synthesis.targets import Targets
from statespeech.speech.tracking import track

LONGEST_DECODED, LONGEST_ALIGNED = 600, 30  # seconds
MOST_LABELS = 60  # the time for each frame grows with the square of the regimes
SHORTEST_PAUSE, SHORTEST_SPEECH = 0.055, 0.035  # seconds
SPREAD = np.array([0.06, 0.05, 0.04])  # of the formants about their targets
LENIENCE = 2.0  # widens the spread when the labels are known, since they then need not be told apart
FORMANT_NOISE = 0.02  # is added to the tracker's own
SIZE_STD = 0.08  # about the tracked length
UNBROKEN = -10.0  # the log odds that a label goes on through a pause
COMPONENTS = 4


@dataclass(frozen=True)
class Decoding:
    """Labelled intervals, with gaps where the recording is not voiced."""

    intervals: tuple[Interval, ...]
    duration: float  #: of the recording, in seconds

    @property
    def labels(self) -> list[str]:
        """The intervals' labels, in order."""
        return [interval.label for interval in self.intervals]

    def save(self, path: str | PathLike[str]) -> None:
        """Write a TextGrid with one tier, "phones"."""
        write_textgrid({"phones": self.intervals}, self.duration, path)


def decode(
    audio: Audio | Recording,
    sample_rate: float | None = None,
    *,
    sequence: Score | None = None,
    labels: str | Sequence[str] | None = None,
    targets: Targets | None = None,
    channel: int | str | None = None,
) -> Decoding:
    """Find the vowels and glides of a recording, and their times.

    Args:
        sequence: what was said, if that is known. It is then only aligned. Pauses need not be given.
        labels: otherwise, the labels to choose among. By default, your own `targets` if any, or else the English ones.
        targets: your own, as for a `Speaker`.
    """
    if sequence is not None and labels is not None:
        raise ValueError("Give either the sequence that was said or the labels to choose among, not both.")
    given = sequence if sequence is not None else labels if labels is not None else list(targets or ENGLISH)
    names = [gesture.label for gesture in gestures_of(given) if gesture.label != PAUSE_LABEL]
    if len(names) > MOST_LABELS:
        raise ValueError(f"Decoding takes at most {MOST_LABELS} labels, not {len(names)}.")
    recording = Recording.of(audio, sample_rate, channel)
    if recording.duration > (longest := LONGEST_DECODED if sequence is None else LONGEST_ALIGNED):
        raise recording.refusal(f"it lasts {recording.duration:.0f} s, over the limit of {longest} for this: split it")

    tracked = track(recording)
    stretches = _stretches(tracked)
    if not stretches:
        raise recording.refusal("it has no voiced speech")
    speaker = Speaker(round(float(np.clip(np.nanmedian(tracked.length), 9, 22)), 1), targets=targets or {})
    chain = (any_order if sequence is None else in_order)([np.log(speaker.formants(name)[:, :3]) for name in names])
    if sequence is not None and (chain.label != PAUSE).sum() > sum(map(len, stretches)):
        raise recording.refusal(f"it has too little voiced speech for {len(names)} labels")
    paths = _best_labels(chain, SPREAD if sequence is None else LENIENCE * SPREAD, tracked, stretches)
    found = [each for rows, numbers in zip(stretches, paths) for each in _intervals(tracked, rows, numbers, names)]
    return Decoding(tuple(each._replace(end=min(each.end, recording.duration)) for each in found), recording.duration)


def _stretches(tracked: Track) -> list[np.ndarray]:
    """The measured frames between each two pauses."""
    rows = np.flatnonzero(np.isfinite(tracked.formants[:, :3]).all(axis=1))
    pieces = np.split(rows, np.flatnonzero(np.diff(tracked.time[rows]) > SHORTEST_PAUSE) + 1)
    return [piece for piece in pieces if len(piece) and np.ptp(tracked.time[piece]) > SHORTEST_SPEECH]


def _best_labels(chain: Chain, spread: np.ndarray, tracked: Track, stretches: list[np.ndarray]) -> list[np.ndarray]:
    """The label's number in each frame of each stretch. A pause is one empty sample, and then a long interval."""
    rows = np.concatenate([np.r_[each, each[-1] + 1] for each in stretches])[:-1]
    paused = ~np.isin(rows, np.concatenate(stretches))
    hertz, std = tracked.formants[rows, :3], tracked.formant_std[rows, :3]
    y = np.where(paused[:, None], np.nan, np.log(hertz))
    noise = np.hypot(np.nan_to_num(std / hertz), FORMANT_NOISE)
    is_pause = chain.label == PAUSE
    evidence = np.where([is_pause, ~is_pause, ~chain.may_end], [[-np.inf], [UNBROKEN], [-np.inf]], 0.0)
    kind = np.r_[paused[:-1], 2]  # of each sample, as a row of `evidence`
    regimes = ss.Regimes(
        [{"target": target} for target in chain.targets],
        transition=chain.moves + np.diag(np.maximum(1 - chain.moves.sum(axis=1), 0)),
        start=chain.start,
        evidence=lambda u: evidence[int(u[3])],
    )
    model = ss.Model(
        g=lambda x, t, p: np.concatenate([drift(x, p.target, STIFFNESS), np.zeros(1)]),
        h=lambda x, t: x[:3] + x[6],
        v=np.r_[diffusion(spread, STIFFNESS), 0],
        w=ss.PerSample(lambda t, u: u[:3]),
        x0=ss.Gaussian(np.r_[y[0], np.zeros(4)], std=np.r_[np.full(3, 0.2), STIFFNESS * spread, SIZE_STD]),
        regimes=regimes,
    )
    best = ss.smooth(
        model, tracked.time[rows], y, ss.GaussianSum(COMPONENTS, histories=1), inputs=np.c_[noise, kind], keep=()
    )
    return np.split(chain.label[best.best_regimes[~paused]], np.cumsum([len(each) for each in stretches])[:-1])


def _intervals(tracked: Track, rows: np.ndarray, numbers: np.ndarray, names: list[str]) -> list[Interval]:
    """A stretch's labels. A boundary lies where the movement to the new target is half done."""
    time, frame = tracked.time[rows], tracked.time[1] - tracked.time[0]
    firsts = np.flatnonzero(np.diff(numbers, prepend=PAUSE))
    # A movement that the stretch cuts short still leaves room for its label.
    latest = time[-1] + frame / 2 - frame * np.arange(len(firsts) - 1, 0, -1)
    inner = np.minimum(time[firsts[1:] - 1] + HALFWAY / STIFFNESS, latest)
    edges = np.r_[max(time[0] - frame / 2, 0), inner, time[-1] + frame / 2].round(4).tolist()
    return [Interval(start, end, names[number]) for start, end, number in zip(edges, edges[1:], numbers[firsts])]
