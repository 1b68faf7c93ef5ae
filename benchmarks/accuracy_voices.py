"""Unusual voices and faulty recordings, for the accuracy benchmark and its tests. No code of the package makes them."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import parselmouth
import soundfile
from parselmouth.praat import call
from scipy import linalg, signal

from benchmarks.accuracy_sets import SPACING, Token

RATE = 16_000
SECONDS = 0.5  # of a held vowel
#: The range of each KlattGrid phonation tier that sets a quality apart from modal voice.
QUALITIES: dict[str, dict[str, tuple[float, float]]] = {
    "modal": {},
    "breathy": {"open phase": (0.75, 0.95), "spectral tilt": (8, 20), "aspiration amplitude": (55, 68)},
    "creaky": {"open phase": (0.3, 0.5), "double pulsing": (0.2, 0.7), "flutter": (0.5, 1)},
    "whispered": {"voicing amplitude": (0, 0), "breathiness amplitude": (0, 0), "aspiration amplitude": (80, 80)},
}
MODAL = {"voicing amplitude": (90, 90), "breathiness amplitude": (25, 45), "open phase": (0.5, 0.75)}


class Held(NamedTuple):
    """A held vowel."""

    token: Token
    melody: np.ndarray  #: the pitch in Hz at each of the token's times


def held(speaker: str, formants: np.ndarray, pitch: float, rng: np.random.Generator, quality: str = "modal") -> Held:
    """A vowel with these F1-F3 from Praat's KlattGrid, on a note that is steady, slides or has vibrato."""
    parselmouth.praat.run(f"random_initializeWithSeedUnsafelyButPredictably ({rng.integers(1, 2**30)})")
    upper = np.arange(3.5 * SPACING[speaker[0]], 22_000, SPACING[speaker[0]])
    upper[0] = max(upper[0], formants.max() + 300)
    upper = upper[: rng.choice([2, len(upper)])]  # Praat's users seldom give more than five formants
    widths = [*(np.array([70, 100, 130]) * rng.uniform(0.8, 1.5, 3)), *(0.06 * upper)]
    grid = call("Create KlattGrid", "held", 0, SECONDS, len(widths), 0, 0, 0, 0, 0, 0)
    for number, (hertz, width) in enumerate(zip([*formants, *upper], widths), 1):
        call(grid, "Add oral formant frequency point", number, 0, hertz)
        call(grid, "Add oral formant bandwidth point", number, 0, width)
    for tier, limits in (MODAL | QUALITIES[quality]).items():
        call(grid, f"Add {tier} point", 0, rng.uniform(*limits))
    times = np.arange(round(100 * SECONDS) + 1) / 100
    octaves = [0 * times, rng.uniform(-0.3, 0.3) * (times / SECONDS - 0.5), 0.04 * np.sin(2 * np.pi * 5.5 * times)]
    melody = pitch * 2 ** octaves[rng.integers(3)]
    for time, hertz in zip(times, melody):
        call(grid, "Add pitch point", time, hertz)
    # At Praat's usual rate, the harmonics of a high voice fold back as subharmonics.
    source = [*["yes"] * 6, "Powers in tiers", *["yes"] * 3]
    tract = ["Cascade", 1, len(widths), *[1, 0] * 7, "yes"]
    sound = call(grid, "To Sound (special)", 0, 0, 12 * RATE, *source, *tract)
    samples = signal.resample_poly(sound.values[0], 1, 12)
    scored = slice(8, -8, 2)
    truth = np.tile(formants, (len(times[scored]), 1))
    token = Token(speaker, samples / np.abs(2 * samples).max(), RATE, pitch, times[scored], truth, (0, SECONDS))
    return Held(token, melody[scored])


def held_vowels(
    words: list[Token], pitches: tuple[float, float], count: int, rng: np.random.Generator, quality: str = "modal"
) -> list[Held]:
    """Vowels with the formants of some of these words, at pitches spread evenly in octaves over a range."""
    complete = [word for word in words if np.isfinite(word.formants[3]).all()]
    chosen = [complete[k] for k in rng.integers(len(complete), size=count)]
    notes = np.geomspace(*pitches, count)
    return [held(word.speaker, word.formants[3], note, rng, quality) for word, note in zip(chosen, notes)]


def sentences(data: Path) -> dict[str, list[Path]]:
    """Read sentences at 16 kHz, by men and women of TIMIT and by children of speechocean762."""
    return {
        "men": sorted(data.glob("timit_sample/m*.flac")),
        "women": sorted(data.glob("timit_sample/f*.flac")),
        "children": sorted(data.glob("transcribed/children/*.opus"))[::10],
    }


def recorded(path: Path) -> Token:
    """A recording at 16 kHz, as a token of which nothing is known."""
    samples, rate = soundfile.read(path)
    samples = signal.resample_poly(samples, RATE, rate)
    return Token(path.stem, samples, RATE, np.nan, np.zeros(0), np.zeros((0, 3)), (0, len(samples) / RATE))


def vowel_frames(path: Path) -> np.ndarray:
    """The numbers of a TIMIT sentence's frames of 10 ms that lie in the middle 60% of a vowel."""
    grid = parselmouth.read(str(path.with_suffix(".TextGrid")))
    times = np.arange(0, grid.xmax, 0.01)
    inside = np.zeros(len(times), bool)
    for number in range(1, call(grid, "Get number of intervals", 1) + 1):
        if call(grid, "Get label of interval", 1, number).startswith(tuple("AEIOU")):
            start, end = (call(grid, f"Get {edge} time of interval", 1, number) for edge in ("start", "end"))
            inside |= np.abs(times - (start + end) / 2) <= 0.3 * (end - start)
    return inside.nonzero()[0]


def whispered(token: Token, rng: np.random.Generator) -> Token:
    """The token with noise in place of its source, by LPC. A real whisper is weak below F1, and half of these are."""
    width, hop, order = 512, 128, 18
    emphasis = [1, -0.97]
    source = np.pad(signal.lfilter(emphasis, 1, token.samples), width)
    noise, window = rng.normal(size=len(source) + width), signal.windows.hann(width, sym=False)
    # Smoothing the spectrum by 60 Hz keeps the harmonics of a high voice out of the envelope.
    smoothing = np.exp(-0.5 * (2 * np.pi * 60 * np.arange(order + 1) / token.rate) ** 2)
    out = np.zeros(len(source))
    for start in range(0, len(source) - width, hop):
        frame = source[start : start + width] * window
        correlation = np.correlate(np.pad(frame, (0, order)), frame) * smoothing
        correlation[0] = 1.0001 * correlation[0] + 1e-20
        predictor = linalg.solve_toeplitz(correlation[:-1], correlation[1:])
        gain = np.sqrt(correlation[0] - predictor @ correlation[1:])
        rung = signal.lfilter([gain], np.r_[1, -predictor], noise[start : start + 2 * width])
        out[start : start + width] += rung[width:] * window
    samples = signal.lfilter([1], [1, -rng.choice([0.0, 0.9])], out[width:-width])
    return token._replace(samples=samples * token.samples.std() / samples.std())


def with_hum(token: Token, rng: np.random.Generator) -> Token:
    """The token with mains hum of 50 or 60 Hz and the rumble of a building, each 10 dB below it."""
    phase = 2 * np.pi * rng.choice([50, 60]) * np.arange(len(token.samples)) / token.rate
    hum = np.sin(phase) + 0.1 * np.sin(2 * phase) + 0.1 * np.sin(3 * phase)
    rumble = signal.sosfilt(
        signal.butter(2, (20, 80), "bandpass", fs=token.rate, output="sos"), rng.normal(size=len(hum))
    )
    noise = hum / hum.std() + rumble / rumble.std()
    return token._replace(samples=token.samples + 10 ** (-10 / 20) * token.samples.std() * noise)


def clipped(token: Token, share: float) -> Token:
    """The token as a recorder would keep it whose limit is this share of the peak."""
    limit = share * np.abs(token.samples).max()
    return token._replace(samples=np.clip(token.samples, -limit, limit))
