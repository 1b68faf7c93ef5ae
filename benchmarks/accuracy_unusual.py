"""Score `track` and `pitch` on high voices, whisper, clipping and hum, for the accuracy benchmark and its tests."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from benchmarks import accuracy_sets as sets
from benchmarks import accuracy_voices as voices
from benchmarks.accuracy_pitch import pitch_errors, praats_pitch
from benchmarks.accuracy_sets import Token
from statespeech import speech

type Table = tuple[list[str], list[list[str]]]  # the header and the rows
HIGH_PITCHES = ((350, 450), (450, 600), (600, 780), (780, 1000))
LIMITS = (1 / 2, 1 / 3, 1 / 5, 1 / 10, 1 / 30)  # of the peak


class Measured(NamedTuple):
    """How `track` did at the tokens' times."""

    voiced: float  #: a share of all those times
    clipped: float
    error: np.ndarray  #: (3,) mean absolute, in Hz
    margin: np.ndarray  #: (3,) the median of half the 90% interval
    held: np.ndarray  #: (3,) the share of those intervals that hold the truth


def measure(tokens: list[Token], **options: Any) -> Measured:
    rows = []
    for token in tokens:
        track, frames = speech.track(token.samples, token.rate, **options), _frames(token)
        errors = np.abs(track.formants[frames, :3] - token.formants)
        rows.append(np.c_[track.voiced[frames], track.clipped[frames], errors, 1.645 * track.formant_std[frames, :3]])
    voiced, clipped, error, margin = np.split(np.concatenate(rows), [1, 2, 5], axis=1)
    held = (error <= margin).sum(axis=0) / np.isfinite(error).sum(axis=0).clip(1)
    return Measured(voiced.mean(), clipped.mean(), np.nanmean(error, axis=0), np.nanmedian(margin, axis=0), held)


def mixed_vowels(
    words: list[Token], pitches: tuple[float, float], count: int, rng: np.random.Generator
) -> list[voices.Held]:
    """Held vowels of which a fifth are breathy."""
    modal = voices.held_vowels(words, pitches, count - count // 5, rng)
    return modal + voices.held_vowels(words, pitches, count // 5, rng, "breathy")


def voiced_share(tokens: list[Token], vowels: list[np.ndarray]) -> float:
    """The share of each token's `vowels`, which index its frames, that `track` takes for voiced."""
    tracks = (speech.track(token.samples, token.rate) for token in tokens)
    return float(np.concatenate([track.voiced[frames] for track, frames in zip(tracks, vowels)]).mean())


def tables(data: Path, words: list[Token]) -> dict[str, Table]:
    rng = np.random.default_rng(0)
    high = {pitches: mixed_vowels(words, pitches, 60, rng) for pitches in HIGH_PITCHES}
    usual = {(65, 350): mixed_vowels(words, (65, 350), 60, rng)}
    return {
        "high": _high_table(high, rng),
        "clipping": _clipping_table(words[5::10]),
        "voicing": _voicing_table(data, words, rng),
        "pitch": _pitch_table(data, {**usual, **high}, rng),
    }


def _high_table(high: dict[Any, list[voices.Held]], rng: np.random.Generator) -> Table:
    rows = []
    for condition in ("clean", "noise"):
        for (low, top), vowels in high.items():
            found = measure([sets.degraded(vowel.token, condition, rng) for vowel in vowels])
            rows.append([condition, f"{low}-{top}", f"{found.voiced:.0%}", *_bands(found)])
    return ["Condition", "Pitch, Hz", "Measured", "Error", "Half the interval", "90% interval holds"], rows


def _clipping_table(words: list[Token]) -> Table:
    rows = []
    for limit in LIMITS:
        found = measure([voices.clipped(word, limit) for word in words])
        rows.append([f"1/{1 / limit:.0f}", f"{found.clipped:.0%}", f"{found.voiced:.0%}", *_bands(found)])
    return ["Limit", "Flagged", "Measured", "Error", "Half the interval", "90% interval holds"], rows


def _voicing_table(data: Path, words: list[Token], rng: np.random.Generator) -> Table:
    paths = sorted(data.glob("timit_sample/*.flac"))
    spoken = [*map(voices.recorded, paths)]
    vowels = [*map(voices.vowel_frames, paths)]
    kinds = {"Sentences": (spoken, vowels)}
    kinds["Sentences, whispered"] = [voices.whispered(token, rng) for token in spoken], vowels
    for quality, pitches in {"whispered": (100, 250), "breathy": (90, 300), "creaky": (45, 130)}.items():
        tokens = [vowel.token for vowel in voices.held_vowels(words, pitches, 60, rng, quality)]
        kinds[f"KlattGrid, {quality}"] = tokens, [*map(_frames, tokens)]
    rows = []
    for name, (tokens, frames) in kinds.items():
        heard = ([sets.degraded(token, condition, rng) for token in tokens] for condition in sets.CONDITIONS)
        rows.append([name, *(f"{voiced_share(degraded, frames):.1%}" for degraded in heard)])
    return ["Vowels", *map(str.title, sets.CONDITIONS)], rows


def _pitch_table(data: Path, held: dict[Any, list[voices.Held]], rng: np.random.Generator) -> Table:
    groups = {}
    for name, paths in voices.sentences(data).items():
        tokens = [*map(voices.recorded, paths)]
        groups[name.title()] = tokens, [*map(praats_pitch, tokens)]
    for (low, top), vowels in held.items():
        melodies = np.full((len(vowels), round(100 * voices.SECONDS)), np.nan)
        for melody, vowel in zip(melodies, vowels):
            melody[_frames(vowel.token)] = vowel.melody
        groups[f"KlattGrid, {low}-{top} Hz"] = [vowel.token for vowel in vowels], list(melodies)
    rows = []
    for name, (tokens, truths) in groups.items():
        cells = []
        for condition in (*sets.CONDITIONS, "hum"):
            heard = (
                voices.with_hum(t, rng) if condition == "hum" else sets.degraded(t, condition, rng) for t in tokens
            )
            found = [np.resize(speech.pitch(t.samples, t.rate), len(truth)) for t, truth in zip(heard, truths)]
            errors = pitch_errors(np.concatenate(found), np.concatenate(truths))
            cells.append(" / ".join(f"{100 * share:.1f}" for share in errors if np.isfinite(share)))
        rows.append([name, *cells])
    return ["Low / high / missed / false, %", *map(str.title, sets.CONDITIONS), "Hum"], rows


def _bands(found: Measured) -> list[str]:
    hertz = [" / ".join(f"{value:.0f}" for value in values) for values in (found.error, found.margin)]
    return [*hertz, " / ".join(f"{share:.0%}" for share in found.held)]


def _frames(token: Token) -> np.ndarray:
    return np.rint(100 * token.times).astype(int)
