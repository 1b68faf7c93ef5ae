"""Measure the labelled intervals of a recording on its track, and rank the doubtful ones for checking by ear."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from statespeech.speech.dsp.pitch import median_pitch
from statespeech.speech.measurement.labels import vowels_among
from statespeech.speech.measurement.selection import Token
from statespeech.speech.result import Track

PERCENTS = (20, 35, 50, 65, 80)
FORMANT_COLUMNS = [f"F{k}_{percent}" for percent in PERCENTS for k in (1, 2, 3, 4)]
MEASURES = [*FORMANT_COLUMNS, *(f"{name}_sd" for name in FORMANT_COLUMNS)]
MEASURES += ["pitch", "length_cm", "constriction_place_cm", "constriction_area_cm2"]
OPTIONAL_COLUMNS = ["channel", "offset"]  # the first release's tables and records lack these
COLUMNS = ["file", *Token._fields, *MEASURES, "status", "doubt", "doubt_reason", "check_rank", *OPTIONAL_COLUMNS]
TEXT_COLUMNS = {"file", "speaker", "tier", "word", "label", "status", "doubt_reason"}

LARYNX = 0.25  # this share of the tract is narrow in every sound, so it is no constriction
OVERHANG = 0.011  # s that an interval may pass the last frame, since alignments are rounded to frames
# Each of these amounts gives a doubt of 1.
WIDE_INTERVAL = 0.12  # a formant's deviation over its frequency, from 35 to 65% of the token
JUMP = 0.15  # a formant's change in log frequency from one frame to the next
UNUSUAL = 4.0  # robust deviations from the speaker's other tokens with that label
FEWEST_PEERS = 5

Row = dict[str, Any]


def measure_tokens(
    track: Track,
    tokens: Sequence[Token],
    pitch: np.ndarray | None = None,
    file: str = "",
    offset: float = 0.0,
    faults: Sequence[str] = (),
) -> list[Row]:
    """A row of the token table for each token. `pitch` (T,) is the result of `speech.pitch` on the same audio.

    Formants are read off the track by linear interpolation, so they lie on the exported one. `offset` is a token's
    time less the track's, and `faults` has for each token a status that the track cannot show, or nothing.
    """
    rows = unmeasured(tokens, "ok", file)
    if not rows:
        return rows
    spans = np.array([(token.start, token.end) for token in tokens]) - offset
    times = spans[:, :1] + np.diff(spans) * np.array(PERCENTS) / 100
    formants, deviations = _at(track, track.formants, times), _at(track, track.formant_std, times)
    middle = times[:, PERCENTS.index(50)]
    length, areas = _at(track, track.length[:, None], middle)[:, 0], _at(track, track.areas, middle)
    narrowest = round(LARYNX * areas.shape[1]) + np.argmin(areas[:, round(LARYNX * areas.shape[1]) :], axis=1)
    place, size = length * (1 - (narrowest + 0.5) / areas.shape[1]), areas[np.arange(len(areas)), narrowest]
    hertz = np.hstack([formants.reshape(len(rows), -1), deviations.reshape(len(rows), -1)]).round(1)
    centimetres = np.column_stack([length, place, size]).round(2)
    voiced_pitch = np.full(len(track), np.nan)
    if pitch is not None:
        voiced_pitch[: len(pitch)] = pitch[: len(track)]
        voiced_pitch[~track.voiced] = np.nan
    measured = np.isfinite(formants[..., 0]).sum(axis=1).tolist()
    for k, (first, last) in enumerate(np.searchsorted(track.time, times[:, [0, -1]]).tolist()):
        row, core = rows[k], slice(max(first - 1, 0), last + 1)  # the frames that the five points are read from
        median = round(median_pitch(voiced_pitch[core]), 1)
        row.update(zip(MEASURES, [*hertz[k].tolist(), median, *centimetres[k].tolist()]))
        row["status"] = _status(spans[k], track, measured[k], track.clipped[core], faults[k] if faults else "")
        row["offset"] = offset
        if measured[k]:
            row["doubt"], row["doubt_reason"] = _doubt(row["status"], formants[k], deviations[k], track.formants[core])
    return rows


def unmeasured(tokens: Sequence[Token], status: str, file: str = "") -> list[Row]:
    """Rows that hold only the tokens themselves and the reason."""
    blank = {name: "" if name in TEXT_COLUMNS else np.nan for name in COLUMNS}
    return [{**blank, **token._asdict(), "file": file, "status": status} for token in tokens]


def rank_doubtful(rows: Sequence[Row]) -> None:
    """Compare each token with its speaker's others, then fill in `check_rank`: 1 is the first to listen to.

    Only tokens with a doubt of 1 or more are ranked, vowels first. Other sounds are often partly unvoiced by nature.
    """
    groups = defaultdict(list)
    for row in rows:
        if np.isfinite([row["F1_50"], row["F2_50"], row["F3_50"]]).all():
            groups[row["speaker"], row["label"]].append(row)
    for group in groups.values():
        if len(group) >= FEWEST_PEERS:
            values = np.log([[row["F1_50"], row["F2_50"], row["F3_50"]] for row in group])
            offsets = np.abs(values - np.median(values, axis=0))
            scores = offsets / np.maximum(1.48 * np.median(offsets, axis=0), 0.05) / UNUSUAL
            for row, score in zip(group, scores):
                if score.max() > row["doubt"]:
                    reason = f"F{score.argmax() + 1} is unusual for this speaker and label"
                    row["doubt"], row["doubt_reason"] = _verdict(score.max(), reason)
    vowels = vowels_among(row["label"] for row in rows)
    doubtful = [row for row in rows if row["doubt"] >= 1]
    doubtful = [row for row in doubtful if row["label"] in vowels or row["doubt_reason"] != "partly unvoiced"]
    doubtful.sort(key=lambda row: (row["label"] not in vowels, -row["doubt"]))
    for rank, row in enumerate(doubtful, 1):
        row["check_rank"] = rank


def _at(track: Track, values: np.ndarray, times: np.ndarray) -> np.ndarray:
    """Values (T, k) at any array of times: between two measured frames, or else from the nearest frame alone."""
    position = np.interp(times, track.time, np.arange(len(track)))
    left = position.astype(int)
    before, after, share = values[left], values[np.minimum(left + 1, len(track) - 1)], (position - left)[..., None]
    between = before + share * (after - before)
    result = np.where(np.isnan(between), np.where(share <= 0.5, before, after), between)
    result[(times < track.time[0]) | (times > track.time[-1] + OVERHANG)] = np.nan
    return result


def _status(span: np.ndarray, track: Track, measured: int, clipped: np.ndarray, fault: str) -> str:
    start, end = span.tolist()
    if start > track.time[-1] + OVERHANG or end < track.time[0]:
        return "outside the audio"
    if end > track.time[-1] + 2 * OVERHANG or start < track.time[0] - OVERHANG:
        return "partly outside the audio"
    if fault:
        return fault
    if clipped.any():
        return "clipped"
    return "ok" if measured == len(PERCENTS) else "partly unvoiced" if measured else "unvoiced"


def _doubt(status: str, formants: np.ndarray, deviations: np.ndarray, path: np.ndarray) -> tuple[float, str]:
    widths = np.fmax.reduce((deviations / formants)[1:-1, :3], initial=0) / WIDE_INTERVAL
    jumps = np.fmax.reduce(np.abs(np.log(path[1:, :3] / path[:-1, :3])), initial=0) / JUMP
    doubts = [(widths.max(), f"F{widths.argmax() + 1} is uncertain"), (jumps.max(), f"F{jumps.argmax() + 1} jumps")]
    if status != "ok":
        doubts.append((1 + np.isnan(formants[:, 0]).mean(), status))
    return _verdict(*max(doubts))


def _verdict(doubt: float, reason: str) -> tuple[float, str]:
    doubt = round(float(doubt), 2)
    return doubt, reason if doubt >= 1 else ""
