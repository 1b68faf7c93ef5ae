"""Cut a long recording where its recognised phones agree with the transcript, after Moreno et al. (1998).

A beam search cannot go back, so in minutes of speech that a transcript lacks it would run ahead and lose what follows.
Between two anchors it can lose only their own words.
"""

from bisect import bisect_left
from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from statespeech.speech.hearing.chain import NARROW_BEAM, best_phones
from statespeech.speech.hearing.inventory import PHONES
from statespeech.speech.text import Word

RUN = 6  # phones in an anchor, which must come once in the transcript and once in the recording
DRIFT = 0.2  # the share of the phones between neighbouring anchors that may be missed, or heard in excess
FRAMES, WORDS = 1500, 60  # a piece is ended before it passes either, if an anchor allows
_NUMBERS = {phone: number for number, phone in enumerate(PHONES)}


def find_cuts(evidence: np.ndarray, bigram: np.ndarray, words: Sequence[Word]) -> list[tuple[int, int]]:
    """The frame and the word at which each piece starts, and then the numbers of frames and of words."""
    anchors = [*(_anchors(evidence, bigram, words) if len(evidence) > FRAMES else ()), (len(evidence), len(words))]
    cuts = [(0, 0)]
    for anchor, (next_frame, next_word) in pairwise(anchors):
        if next_frame - cuts[-1][0] > FRAMES or next_word - cuts[-1][1] > WORDS:
            cuts.append(anchor)
    return [*cuts, anchors[-1]]


def _anchors(evidence: np.ndarray, bigram: np.ndarray, words: Sequence[Word]) -> list[tuple[int, int]]:
    """Frames at which words surely start, with those words' numbers."""
    heard, frames = best_phones(evidence, bigram, NARROW_BEAM)
    heard, frames = heard[heard > 0], frames[heard > 0]
    spellings = [word.pronunciations[0] if word.pronunciations else () for word in words]
    written = np.array([_NUMBERS[phone.rstrip("012")] for phones in spellings for phone in phones])
    if min(len(heard), len(written)) < RUN:
        return []
    (heard_runs, heard_places), (written_runs, written_places) = _unique_runs(heard), _unique_runs(written)
    _, i, j = np.intersect1d(heard_runs, written_runs, return_indices=True)
    word_at = {first: number for number, first in enumerate(np.cumsum([0, *map(len, spellings[:-1])]).tolist())}
    pairs: list[tuple[int, int]] = []
    for here, there in sorted(zip(heard_places[i].tolist(), written_places[j].tolist())):
        inner = [k for k in range(1, RUN) if there + k in word_at]
        if inner and (not pairs or here >= pairs[-1][0] + RUN // 2):
            pairs.append((here + inner[0], there + inner[0]))
    # A run may match by chance, as in a list of similar sentences, but not in step with those on both sides.
    steps = np.diff(np.reshape(pairs, (-1, 2)), axis=0)
    in_step = np.abs(steps[:, 0] - steps[:, 1]) <= 1 + DRIFT * steps[:, 1]
    sure = [pair for pair, before, after in zip(pairs[1:], in_step, in_step[1:]) if before and after]
    return [(int(frames[here]), word_at[there]) for here, there in _longest_rising(sure)]


def _unique_runs(phones: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A code for each run of phones that comes only once, and where it starts."""
    phones = np.where(phones == _NUMBERS["IH"], _NUMBERS["AH"], phones)  # either may be a reduced vowel
    codes = sliding_window_view(phones, RUN) @ len(PHONES) ** np.arange(RUN)
    codes, firsts, counts = np.unique(codes, return_index=True, return_counts=True)
    return codes[counts == 1], firsts[counts == 1]


def _longest_rising(pairs: list[tuple[int, int]]) -> list[tuple[int, int]]:
    """The longest subsequence whose second numbers rise, by patience sorting."""
    tops: list[int] = []
    piles = []
    for _, value in pairs:
        piles.append(pile := bisect_left(tops, value))
        tops[pile : pile + 1] = [value]
    chosen: list[tuple[int, int]] = []
    for pair, pile in zip(reversed(pairs), reversed(piles)):
        if pile == len(tops) - 1 - len(chosen):
            chosen.append(pair)
    return chosen[::-1]
