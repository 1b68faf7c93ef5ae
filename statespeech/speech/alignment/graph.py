"""A transcript as a chain of regimes: each word in any of its pronunciations, with a gap before it and after the last.

A gap may be passed over, or hold a pause, or a filler that takes any sound. From the filler the chain may skip words,
so a transcript that is wrong in one place is taken up again after it.
"""

import math
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

import statespeech as ss
from statespeech.speech.hearing.inventory import PAUSE, PHONES, STAGES

ANY_SOUND = "spn"  # the phone of a mark such as [laughter], as the Montreal Forced Aligner writes it
STAY, STAY_IN_GAP = 1.5, 20.0  # the odds of staying in a regime for another frame
PAUSE_ODDS, HURRY_ODDS = 0.1, 0.01  # of a pause between words, and of leaving out a phone's middle stage
FILLER_ODDS = math.exp(-20)
CUT_SHORT_ODDS = math.exp(-40)  # that the recording ends before the transcript does
#: A skip leaves a multiple of one of these numbers of words, so any short passage is a few skips long.
SKIPS = {1: math.exp(-12), 4: math.exp(-18), 16: math.exp(-24)}
LONG_SKIP_ODDS = math.exp(-30)  # of one that leaves 16, 32, 64... words
type Pronunciations = Sequence[Sequence[str]]


class Segment(NamedTuple):
    """What a few regimes stand for."""

    word: int  #: its number, or for a gap that of the next word
    phone: str  #: with its stress, or empty for a gap


class Graph:
    """The `regimes`, each with its column of the evidence and the number of the segment that owns it.

    The evidence has the stages of each phone of the inventory, which serves for any stress, and then the filler.
    """

    def __init__(self, words: Sequence[Pronunciations], inventory: Sequence[str] = PHONES) -> None:
        self._first_columns = {phone: STAGES * number for number, phone in enumerate(inventory)}
        self.filler = STAGES * len(inventory)  #: its column
        self.segments: list[Segment] = []
        self._columns: list[int] = []
        self._owners: list[int] = []
        self._edges: list[tuple[int, int, float]] = []
        fillers: list[int] = []
        exits: list[int] = []
        starts: list[int] = []
        for number in range(len(words) + 1):
            first, middle, last, filler = self._add_gap(number)
            self._join(exits, [first], PAUSE_ODDS)
            self._join(exits, [filler], FILLER_ODDS)
            fillers.append(filler)
            if number == len(words):
                ends = [*exits, first, middle, last, filler]
                break
            ways = [self._add_phones(number, phones) for phones in words[number] or [[ANY_SOUND]]]
            entries = [entry for entry, _ in ways]
            self._join([*exits, last, filler], entries, 1 / len(entries))
            exits, starts = [end for _, end in ways], starts or [first, middle, last, *entries]
        for number, filler in enumerate(fillers[:-1]):
            left = len(words) - number
            for size, odds in SKIPS.items():
                self._join([filler], [fillers[-1 - (left - 1) // size * size]], odds)
            self._join([filler], [fillers[-1 - 2**k] for k in range(4, (left - 1).bit_length())], LONG_SKIP_ODDS)
        self.columns, self.owners = np.array(self._columns), np.array(self._owners)
        self.is_end, start = np.zeros(len(self.columns), bool), np.zeros(len(self.columns))
        self.is_end[ends] = start[starts] = True
        start[fillers[0]] = FILLER_ODDS
        self.regimes = ss.Regimes([{}] * len(start), self._transition(), start=start / start.sum())

    def smooth(self, evidence: np.ndarray, beam: float) -> ss.RegimePosterior:
        """Given the log-likelihoods (T, filler + 1)."""
        end = np.where(self.is_end, 1.0, CUT_SHORT_ODDS)
        return ss.forward_backward(self.regimes, evidence, beam=beam, columns=self.columns, end=end)

    def _add_regimes(self, segment: Segment, columns: Sequence[int], stay: float) -> range:
        added = range(len(self._columns), len(self._columns) + len(columns))
        self._columns += columns
        self._owners += [len(self.segments)] * len(columns)
        self._edges += [(regime, regime, stay) for regime in added]
        self.segments.append(segment)
        return added

    def _add_gap(self, number: int) -> range:
        pause = self._first_columns[PAUSE]
        added = self._add_regimes(Segment(number, ""), [pause, pause + 1, pause + 2, self.filler], STAY_IN_GAP)
        first, middle, last, filler = added
        self._edges += [(first, middle, 1.0), (middle, last, 1.0), (last, first, 0.01)]
        self._edges += [(last, filler, FILLER_ODDS), (filler, first, 1.0)]
        return added

    def _add_phones(self, number: int, phones: Sequence[str]) -> tuple[int, int]:
        """One pronunciation. Returns its first regime and its last."""
        entry = len(self._columns)
        for phone in phones:
            if phone == ANY_SOUND:
                self._add_regimes(Segment(number, phone), [self.filler] * STAGES, STAY_IN_GAP)
            else:
                column = self._first_columns[phone if phone in self._first_columns else phone.rstrip("012")]
                first, _, last = self._add_regimes(Segment(number, phone), range(column, column + STAGES), STAY)
                self._edges.append((first, last, HURRY_ODDS))
        self._edges += [(a, b, 1.0) for a, b in pairwise(range(entry, len(self._columns)))]
        return entry, len(self._columns) - 1

    def _join(self, sources: Iterable[int], destinations: Sequence[int], odds: float) -> None:
        self._edges += [(source, destination, odds) for source in sources for destination in destinations]

    def _transition(self) -> csr_array:
        sources, destinations, odds = map(np.array, zip(*self._edges))
        self._edges.clear()
        return csr_array((odds / np.bincount(sources, odds)[sources], (sources, destinations)))
