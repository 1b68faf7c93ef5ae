"""Score the default speech model beside Praat and Fast Track, and write docs/measurements/accuracy.md.

Run `python -m benchmarks.accuracy DATA`, where the folder DATA holds hillenbrand/, area_functions/, timit_sample/
and transcribed/children/.
"""

import argparse
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import parselmouth
from fasttrackpy import CandidateTracks

from benchmarks import accuracy_articulation, accuracy_shapes, accuracy_unusual
from benchmarks import accuracy_sets as sets
from benchmarks.accuracy_sets import Token
from statespeech import speech

PAGE = Path(__file__).resolve().parents[1] / "docs/measurements/accuracy.md"
FAST_TRACK_EVERY = 7  # it runs 20 analyses a vowel
#: The ceiling in Hz and number of formants that suit each group best, on these very vowels.
PRAAT_BEST = {
    "clean": {"m": (5250, 5), "w": (5750, 5), "b": (5750, 5), "g": (6000, 5)},
    "noise": {"m": (4750, 5), "w": (5500, 5), "b": (5750, 5), "g": (6000, 5)},
    "telephone": {"m": (4000, 4), "w": (4000, 3.5), "b": (4000, 3.5), "g": (4000, 3.5)},
}


class Scores(NamedTuple):
    """One row for each scored moment, and one column for each of F1-F3. NaN where the truth is unknown."""

    error: np.ndarray
    truth: np.ndarray
    margin: np.ndarray  #: half the 90% interval
    group: np.ndarray


def score(tracker: Callable[[Token], np.ndarray], tokens: list[Token]) -> Scores:
    """A tracker gives F1-F3, and perhaps their deviations, at a token's times. No estimate counts as 0 Hz."""
    found = np.nan_to_num(np.concatenate([tracker(token) for token in tokens]))
    truth = np.concatenate([token.formants for token in tokens])
    group = np.array([token.speaker[0] for token in tokens for _ in token.times])
    return Scores(np.abs(found[:, :3] - truth), truth, 1.645 * found[:, 3:], group)


def at(times: np.ndarray, values: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """Each column at the wanted times, or NaN where it has no value within 15 ms."""
    out = np.full((len(wanted), values.shape[1]), np.nan)
    for column, result in zip(values.T, out.T):
        known = np.isfinite(column)
        near = (np.abs(times[known] - wanted[:, None]) <= 0.015).any(axis=1)
        if near.any():
            result[near] = np.interp(wanted[near], times[known], column[known])
    return out


def statespeech(token: Token) -> np.ndarray:
    track = speech.track(token.samples, token.rate)
    return at(track.time, np.hstack([track.formants[:, :3], track.formant_std[:, :3]]), token.times)


def unfiltered(token: Token) -> np.ndarray:
    """Each frame's own measurement, with no phones and no smoothing."""
    frames = speech.load_model("resonance").front_end(token.samples, token.rate)
    return at(frames.t, np.exp(frames.y[:, :3]), token.times)


def praat(token: Token, ceiling: float = 5500, count: float = 5) -> np.ndarray:
    sound = parselmouth.Sound(token.samples, token.rate)
    found = sound.to_formant_burg(time_step=0.01, maximum_formant=ceiling, max_number_of_formants=count)
    return np.array([[found.get_value_at_time(k, time) for k in (1, 2, 3)] for time in token.times])


def fast_track(token: Token) -> np.ndarray:
    """Fast Track is given the vowel alone, with the 25 ms on either side that its window needs."""
    sound = parselmouth.Sound(token.samples, token.rate)
    vowel = sound.extract_part(token.span[0] - 0.025, token.span[1] + 0.025, preserve_times=True)
    winner = CandidateTracks(sound=vowel).winner
    return at(winner.time_domain, winner.smoothed_formants[:3].T, token.times)


def errors(scores: Scores) -> list[str]:
    means = [np.nanmean(scores.error), *np.nanmean(scores.error, axis=0)]
    means += [np.nanmean(scores.error[scores.group == group]) for group in sets.GROUPS]
    gross = (scores.error > np.maximum(0.2 * scores.truth, 100))[np.isfinite(scores.truth)].mean()
    return [*(f"{mean:.1f}" for mean in means), f"{100 * gross:.1f}%"]


def intervals(scores: Scores) -> list[str]:
    inside = np.where(np.isfinite(scores.truth), scores.error <= scores.margin, np.nan)
    penalty = np.nanmean(2 * scores.margin + 20 * np.maximum(scores.error - scores.margin, 0))
    shares = [np.nanmean(inside), *np.nanmean(inside, axis=0)]
    return [*(f"{100 * share:.0f}%" for share in shares), f"{penalty / np.nanmean(scores.error):.1f}"]


def table(header: Iterable[str], rows: Iterable[Iterable[Any]]) -> str:
    header = list(header)
    return "\n".join("| " + " | ".join(map(str, row)) + " |" for row in (header, ["---"] * len(header), *rows))


def formant_tables(words: list[Token]) -> dict[str, str]:
    rng = np.random.default_rng(0)
    rows: dict[str, list[list[str]]] = {"vowels": [], "glides": [], "fast_track": [], "intervals": []}
    for name, clean in (("vowels", words), ("glides", sets.glides(words, rng))):
        for condition in sets.CONDITIONS:
            tokens, best = [sets.degraded(token, condition, rng) for token in clean], PRAAT_BEST[condition]
            trackers = {
                "**statespeech**": statespeech,
                "Its front end, no filter": unfiltered,
                "Praat, best settings": lambda token, best=best: praat(token, *best[token.speaker[0]]),
                "Praat, defaults": praat,
            }
            scores = [score(tracker, tokens) for tracker in trackers.values()]
            rows[name] += [[condition, label, *errors(result)] for label, result in zip(trackers, scores)]
            rows["intervals"].append([f"{name}, {condition}", *intervals(scores[0])])
            if name == "vowels":
                some = tokens[::FAST_TRACK_EVERY]
                for label, tracker in (("**statespeech**", statespeech), ("Fast Track", fast_track)):
                    rows["fast_track"].append([condition, label, *errors(score(tracker, some))])
    columns = ["Condition", "Tracker", "Mean", "F1", "F2", "F3", *map(str.title, sets.GROUPS.values()), "Gross"]
    coverage = table(["Set", "All", "F1", "F2", "F3", "Interval score"], rows.pop("intervals"))
    return {"intervals": coverage, **{name: table(columns, lines) for name, lines in rows.items()}}


def invariance_table(words: list[Token]) -> str:
    def medians(samples: np.ndarray, rate: int) -> np.ndarray:
        return np.nanmedian(speech.track(samples, rate).formants[:, :3], axis=0)

    def resampled(word: Token, rate: int) -> np.ndarray:
        return medians(parselmouth.Sound(word.samples, word.rate).resample(rate).values[0], rate)

    def hiss(word: Token) -> np.ndarray:
        return np.random.default_rng(0).normal(0, word.samples.std() / 10**2.5, word.rate)

    changes: dict[str, Callable[[Token], np.ndarray]] = {
        "Gain of +30 dB": lambda word: medians(word.samples * 10**1.5, word.rate),
        "Gain of -30 dB": lambda word: medians(word.samples / 10**1.5, word.rate),
        "DC offset of 0.2": lambda word: medians(word.samples + 0.2, word.rate),
        "22.05 kHz": lambda word: resampled(word, 22_050),
        "48 kHz": lambda word: resampled(word, 48_000),
        "1 s of leading silence": lambda word: medians(np.r_[np.zeros(word.rate), word.samples], word.rate),
        "5 ms of leading silence": lambda word: medians(np.r_[np.zeros(word.rate // 200), word.samples], word.rate),
        "1 s of leading noise, 50 dB down": lambda word: medians(np.r_[hiss(word), word.samples], word.rate),
    }
    before = np.array([medians(word.samples, word.rate) for word in words])
    moved = {name: np.abs(np.array([*map(change, words)]) / before - 1) for name, change in changes.items()}
    rows = [[name, *(f"{100 * x:.2f}%" for x in np.percentile(shift, [50, 95]))] for name, shift in moved.items()]
    return table(["Change", "Typical shift", "95th percentile"], rows)


def shape_figures(data: Path, words: list[Token]) -> dict[str, str]:
    found = accuracy_shapes.recover(sets.area_functions(data))
    rows = []
    for label, estimate in found.estimates.items():
        correlation = np.mean([np.corrcoef(pair)[0, 1] for pair in zip(estimate, found.measured)])
        rows.append([label, f"{correlation:.2f}", f"{np.sqrt(np.square(estimate - found.measured).mean()):.2f}"])
    inside = np.abs(found.estimates["statespeech"] - found.measured) <= 1.645 * found.deviation
    lengths = np.array([np.nanmean(speech.track(word.samples, word.rate).length) for word in words])
    groups = np.array([word.speaker[0] for word in words])
    return {
        "shapes": table(["Estimate", "Correlation", "RMS error"], rows),
        "area_coverage": f"{100 * inside.mean():.0f}%",
        "length_error": f"{np.abs(found.length_error).mean():.1f} cm",
        "lengths": ", ".join(f"{name} {lengths[groups == g].mean():.1f} cm" for g, name in sets.GROUPS.items()),
    }


TEXT = """\
# Accuracy

How well `track` measures formants and shapes with its [default model](../reference/default-model.md), given nothing
but the samples. `python -m benchmarks.accuracy DATA` writes this page; it needs the `bench` extra, and a folder with
the data named below. No network was fitted to any of these recordings but the children's sentences. The vowels and
TIMIT's sentences did guide the design and set a few constants, so expect somewhat larger errors on other speech.

Errors are mean absolute, in Hz, over F1-F3. A moment with no estimate counts as an error of the whole frequency. A
gross error exceeds both 20% and 100 Hz. "Noise" is low-pitched and 15 dB below the recording; "telephone" is
200-3700 Hz at 8 kHz. Praat's Burg tracker runs with its defaults, and with the ceiling and number of formants that suit
each group of speakers and each condition best.

## Real vowels

{count:,} /hVd/ words by men, women and children (Hillenbrand, Getty, Clark and Wheeler 1995), at eight moments a vowel,
against the authors' tracks. Those are edited LPC peaks, biased toward the harmonics of a high voice. The authors'
own second measurement differed from their first by 22 Hz.

{vowels}

Fast Track (`fasttrackpy`, with its defaults and its smoothed tracks) is given each vowel's start and end. It is
installed apart, with `pip install --ignore-requires-python fasttrackpy`, as it declares only older Pythons. It is
slow, so this table uses every {every}th word.

{fast_track}

## Fast glides

Each speaker's vowels joined by movements of 70 to 200 ms, made by Praat's KlattGrid. The truth is exact, and owes
nothing to LPC or to the synthesiser that trained the model.

{glides}

## Error bars

How often the 90% interval holds the truth. The interval score is the interval's width plus 20 times any miss, over the
mean error: lower is better, and calibrated Gaussian errors give 5.2.

{intervals}

## High voices

Held vowels from KlattGrid with the formants of the real vowels, a fifth of them breathy, on notes that are steady,
slide or have vibrato. Each cell gives F1, F2 and F3 over the frames that were measured.

{high}

## Clipping

Every tenth real vowel, cut off at a share of its peak. "Flagged" is the share of moments that `Track.clipped` marks.

{clipping}

## Whisper

The share of vowel frames that are voiced. Sentences are TIMIT's (Linguistic Data Consortium 1993), with its
transcribers' vowels. They are whispered by driving their LPC envelopes with noise, and no real whisper has been scored.
`python -m benchmarks.whisper_weights DATA` fits the rule's three constants, on other speakers.

{voicing}

## Pitch

`speech.pitch` on the TIMIT sentences and on those of children in speechocean762 (Zhang et al. 2021), against Praat's
pitch of the clean recording wherever its autocorrelation and cross-correlation methods agree. On KlattGrid's held
vowels the truth is exact. "Low" and "high" are errors of over 20%, "missed" is a share of the voiced frames, and
"false" of the unvoiced ones. "Hum" is mains hum and rumble, each 10 dB below the recording.

{pitch}

## Invariance

How far each word's median F1, F2 and F3 move when the 16 kHz recording is changed. The last two changes make
a few frames at the word's edges pass for voiced, or cease to, and that moves the median of a vowel that glides.

{invariance}

## Shapes of vowels

45 measured area functions (Story, Titze and Hoffman 1996 and 1998; Story 2008; Fant 1960; Birkholz et al. 2020) are
spoken through the lossy tube by random voices, and then tracked. The default model's geometry was drawn after 40 of
these shapes, whereas the `resonance` model has each speaker left out of its prior. The figures compare log area along
the tract, with each shape's mean removed. Wakita's method is given the true length and its best order.

{shapes}

The areas' 90% intervals hold {area_coverage} of the measured sections, and the length is out by {length_error} on
average. The same tube made this audio and trained h, so real speech will fit less well. On the real vowels, the mean
lengths are: {lengths}.

## Consonants in real sentences

On the TIMIT sentences, "shaped" is the share of frames within the transcribers' phones that have an area function. A
consonant is in its place if the mouth is narrowest there at mid-phone, and under 0.5 cm². "No filter" takes each
frame's target from the phone network alone, with no chain, dynamics or formants. "Given the phones" passes the
transcribers' tier as `phones`.

{places}

Labels never change `formants`. This is the median distance from clearly heard formants to the resonances of `areas`,
in the middle half of each vowel, with each sentence's labels left out, right, or shuffled:

{labels}

The children's sentences have no marked phones, and the phone network has heard them in training. These are the shaped
share of the frames that have a voiced one within 0.1 s on both sides, the same distances in all voiced frames, and the
median length.

{children}

## Against a known tract

VocalTractLab, an articulatory synthesiser that shares nothing with this model, speaks ten English sentences with its
German man's sounds. Nothing was trained on it. In the middle of each phone, the table compares log areas with
each shape's mean removed, and the first three resonances in Hz. True resonances are the peaks of its transfer function
or, in a closure, the poles of its area function. "Held" is the share within the 90% intervals. A frame with no
estimate is interpolated from its neighbours.

{true_shapes}

The correlation of each articulator with VocalTractLab's nearest parameter, over every frame of the sentences. The last
column is the mean of the first five. No recording with sensors on a real speaker has been scored.

{true_movements}
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--out", type=Path, default=PAGE)
    arguments = parser.parse_args()
    words = sets.vowels(arguments.data)
    figures = formant_tables(words) | shape_figures(arguments.data, words[::3])
    tables = accuracy_unusual.tables(arguments.data, words) | accuracy_articulation.tables(arguments.data)
    figures |= {name: table(*parts) for name, parts in tables.items()}
    page = TEXT.format(count=len(words), every=FAST_TRACK_EVERY, invariance=invariance_table(words[::13]), **figures)
    arguments.out.write_text(page, encoding="utf-8")
    print(page)


if __name__ == "__main__":
    main()
