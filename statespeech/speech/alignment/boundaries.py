"""Where one phone gives way to the next: between frames, and where phoneticians draw the line."""

from collections.abc import Sequence

import numpy as np

import statespeech as ss
from statespeech.speech.hearing.inventory import APPROXIMANTS, FRICATIVES, NASALS, STOPS, VOWELS
from statespeech.speech.hearing.mel import HOP, RATE

FRAME = HOP / RATE
EDGE_STD, REACH = 0.01, 5  # of an edge about where the chain puts it, in seconds; and the frames that are searched
LEAST_SHARE = 0.2  # of a phone's duration, which it keeps
MANNERS = {phone: k for k, group in enumerate((VOWELS, STOPS, FRICATIVES, NASALS, APPROXIMANTS), 1) for phone in group}
#: Labels that were learned from transcripts alone keep a convention of their own. These milliseconds, by the manner of
#: the phone that ends and of the one that begins, move it to that of TIMIT's transcribers. The first is for a pause.
ENDING, BEGINNING = np.array([21, -2, 1, -3, -9, -11]), np.array([-21, 6, 4, 10, 7, 16])


def expected_edges(posterior: ss.RegimePosterior, owners: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The segments on the best path, and the posterior means of the frames at which they start, and the last ends.

    `owners` has each regime's segment, which rises along any path.
    """
    best = owners[posterior.best_regimes]
    segments, nodes = np.unique(best), posterior.regime_probabilities.tocoo()
    # Frames count toward the best path's segments alone, and only near where it has them. A word that is said twice
    # has two modes, and their mean is no place at all.
    rows, places = np.append(nodes.row, np.arange(len(best))), np.append(owners[nodes.col], best)
    is_near = (best.take(rows - REACH, mode="clip") <= places) & (places <= best.take(rows + REACH, mode="clip"))
    shares = np.append(nodes.data, np.full(len(best), 1e-9)) * (is_near & np.isin(places, segments))
    frames = np.bincount(places, shares / np.bincount(rows, shares)[rows])[segments]
    return segments, np.append(0, frames.cumsum()) - 0.5


def refined(edges: np.ndarray, phones: Sequence[str], change: np.ndarray, duration: float) -> list[float]:
    """The edges of these phones, from frames into seconds, as a transcriber would place them. Other labels are pauses.

    Each is drawn toward the fastest `mel.spectral_change` nearby, as that is what a transcriber sees.
    """
    edges = edges * FRAME
    manners = np.array([MANNERS.get(phone.rstrip("012"), 0) for phone in phones])
    expected = edges[1:-1] + (ENDING[manners[:-1]] + BEGINNING[manners[1:]]) / 1000
    frames = np.round(expected / FRAME).astype(int)[:, None] + np.arange(-REACH, REACH + 1)
    prior = np.exp(-0.5 * ((frames * FRAME - expected[:, None]) / EDGE_STD) ** 2)
    weights = prior * (change.take(frames, mode="clip") + 1e-6) ** 2
    shifts = FRAME * np.average(frames, 1, weights) - edges[1:-1] if len(frames) else 0.0
    # No phone is squeezed out between its neighbours.
    edges = np.r_[0, edges[1:-1], duration]
    room = np.diff(edges) * (1 - LEAST_SHARE) / 2
    return [0.0, *(edges[1:-1] + np.clip(shifts, -room[:-1], room[1:])).round(4).tolist(), duration]
