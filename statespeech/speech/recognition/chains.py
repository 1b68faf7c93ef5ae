"""The Markov chains of gesture targets: one in which any label may follow any other, and one for a known sequence."""

from typing import NamedTuple

import numpy as np

PAUSE = -1
LEAVE = 0.1  # the chance in each frame of leaving a target, or three times this for a stage of a diphthong
NEW_LABEL = 0.02  # scales the chance of starting a label: frames are not independent, so they overstate their evidence


class Chain(NamedTuple):
    """K regimes."""

    label: np.ndarray  #: (K,) the number of the label that each belongs to, or `PAUSE`
    targets: np.ndarray  #: (K, 3) log F1 to F3
    moves: np.ndarray  #: (K, K) the chance of each change of regime; the rest is that of staying
    start: np.ndarray  #: (K,)
    may_end: np.ndarray  #: (K,) bool


def any_order(stages: list[np.ndarray]) -> Chain:
    """For labels with these targets (stages, 3), and one pause."""
    label, targets, moves, first, last = _lay_out(stages, pauses=1)
    moves[np.ix_(last, first)] += NEW_LABEL * LEAVE / len(first)
    moves[last, -1], moves[-1, first] = LEAVE, 1 / len(first)
    start = np.isin(np.arange(len(label)), first) / len(first)
    return Chain(label, targets, moves, start, np.isin(np.arange(len(label)), last))


def in_order(stages: list[np.ndarray]) -> Chain:
    """For labels that come once each and in turn, each perhaps after a pause."""
    # A steady target is taken twice, like a diphthong's two, so that a label that fits badly still gets three frames.
    stages = [each.repeat(1 + (len(each) == 1), axis=0) for each in stages]
    label, targets, moves, first, last = _lay_out(stages, pauses=len(stages) - 1)
    pauses = np.flatnonzero(label == PAUSE)
    moves[last[:-1], first[1:]] = moves[last[:-1], pauses] = LEAVE
    moves[pauses, first[1:]] = 1
    regimes = np.arange(len(label))
    return Chain(label, targets, moves, 1.0 * (regimes == 0), regimes == last[-1])


def _lay_out(stages: list[np.ndarray], pauses: int) -> tuple[np.ndarray, ...]:
    """Each regime's label and target, the moves within labels, and each label's first and last regimes."""
    # A diphthong glides, so it gets a regime half way between each two of its targets.
    stages = [(each.repeat(2, axis=0)[1:] + each.repeat(2, axis=0)[:-1]) / 2 for each in stages]
    counts = np.array([len(each) for each in stages])
    label = np.r_[np.arange(len(stages)).repeat(counts), np.full(pauses, PAUSE)]
    targets = np.concatenate(stages)
    moves = np.diag(3 * LEAVE * ((label[1:] == label[:-1]) & (label[1:] != PAUSE)), 1)
    ends = np.cumsum(counts)
    return label, np.r_[targets, np.tile(targets.mean(axis=0), (pauses, 1))], moves, ends - counts, ends - 1
