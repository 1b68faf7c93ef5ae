"""Training speech: random scripts spoken by random voices, in random rooms, through random equipment."""

import math
from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy import fft

from statespeech.speech.acoustics.source_filter import RATE, antiresonate, resonate, upsample, white_noise
from statespeech.speech.training.resonance.scripts import STEP, Script
from statespeech.speech.training.voices import glottal_source, log_uniform, smooth_curves, unit_power

POINT = round(STEP * RATE)  # samples between the points of a track
NEPERS = math.log(10) / 20  # per dB


def speak(script: Script, rng: np.random.Generator) -> np.ndarray:
    """The sound (N, samples) at the lips, with vowels of about unit power."""
    count, points = script.pitch.shape
    pulses, opening = glottal_source(script.pitch, (points - 1) * POINT, rng)
    period = np.cumsum(np.diff(opening > 0.02, prepend=False) & (opening > 0.02), axis=1, dtype=np.intp)
    dropped = np.take_along_axis((rng.random((count, period.max() + 1)) < 0.6) * np.float32(0.93), period, axis=1)
    pulses *= 1 - dropped * upsample(script.creak, POINT)  # creak is irregular: most pulses all but fail
    noise = white_noise(rng, pulses.shape)
    voicing = upsample(script.voice, POINT)
    breath = (opening + np.float32(0.3)) * log_uniform(rng, 0.004, 0.2, (count, 1))
    # Turbulence is weak at low frequencies, and in many voices drowns the harmonics from F3 up.
    turbulence = np.diff(noise, prepend=noise[:, :1]) * (rng.random((count, 1)) < 0.7)
    breath = breath * noise + turbulence * (opening + np.float32(0.5)) * log_uniform(rng, 0.015, 0.25, (count, 1))
    source = (pulses + breath) * voicing + noise * upsample(0.5 * script.aspiration, POINT)
    damping = opening * (rng.random((count, 1), np.float32) ** 2 * 350)
    sound = resonate(source, script.frequency, script.bandwidth, damping)
    for pole, pole_width, zero, zero_width in _side_branches(script, rng):
        sound = resonate(antiresonate(sound, zero, zero_width), pole, pole_width)
    low = sound[:, 2:] + 2 * sound[:, 1:-1] + sound[:, :-2]
    loudness = np.sqrt((np.einsum("ij,ij->i", low, low) / 16 + 100) / (np.einsum("ij,ij->i", voicing, voicing) + 100))
    hiss = resonate(
        np.diff(noise, prepend=noise[:, :1]),
        rng.uniform(1200, 7000, (count, 3, 1)),
        rng.uniform(200, 2000, (count, 1, 1)),
    )
    return sound / loudness[:, None] + unit_power(hiss) * upsample(script.frication, POINT)


def place(sound: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The sound at a microphone: coloured by the speaker's head and the microphone itself, and echoed by a room."""
    count, samples = sound.shape
    hertz = fft.rfftfreq(samples, 1 / RATE).astype(np.float32)
    draw = _Draws(rng, count)
    # Cross modes and cavities that no plane wave describes roughen the spectrum more the higher it goes.
    ripple = draw.colour(len(hertz), 3.0, 16) + draw.colour(len(hertz), 6.0, 24) * np.clip(hertz / 2000 - 1.4, 0, 1)
    tilt = np.log1p(hertz / 600) * draw.uniform(-0.55, 0.45)
    rooms = _rooms(samples)
    sound_there = fft.irfft(fft.rfft(sound) * rooms[rng.integers(len(rooms), size=count)] * np.exp(ripple + tilt))
    gain = np.sqrt((np.square(sound).sum(axis=1) + 1e-3) / (np.square(sound_there).sum(axis=1) + 1e-3))
    return sound_there * gain[:, None]


def record(sound: np.ndarray, bandwidth: float, rng: np.random.Generator) -> np.ndarray:
    """The sound as a file of this bandwidth in Hz might hold it: with noise, hum, other voices, filters, clipping."""
    count, samples = sound.shape
    hertz = fft.rfftfreq(samples, 1 / RATE).astype(np.float32)
    draw = _Draws(rng, count)
    neighbour = np.roll(sound, 1, axis=0) * (draw.sometimes(0.05) * draw.spread(0.01, 0.1) * sound.std(axis=1)[:, None])
    slope = np.log((hertz + draw.spread(30, 1000)) / (hertz + draw.spread(800, 2e4))) * draw.uniform(-1.6, 0.2)
    background = np.exp(slope + draw.colour(len(hertz), 3.0, 16))
    for _ in range(3):  # the resonances of a room, a fan or a motor, from broad humps to whines
        centre = draw.spread(100, 3000)
        peak = 1 / (1 + np.abs(hertz - centre) / (centre * draw.spread(0.002, 0.2)))
        background *= 1 + peak * (draw.sometimes(0.3) * draw.spread(1, 15))
    background = unit_power(background)
    hum = np.exp(60 * (np.cos(hertz * np.float32(2 * np.pi / rng.uniform(50, 120))) - 1).clip(-0.5))
    background += hum * (300 / (hertz + 100)) ** draw.uniform(1, 2.5) * (draw.sometimes(0.12) * draw.spread(2, 40))
    signal_to_noise = np.where(draw.sometimes(0.38), draw.uniform(7, 28), draw.uniform(28, 65))
    background *= np.exp(-NEPERS * signal_to_noise) * np.float32((samples / 2) ** 0.5)
    noise = white_noise(rng, (count, 2 * len(hertz))).view(np.complex64) * background
    channel = _passband(hertz, bandwidth, draw) * np.exp(draw.colour(len(hertz), 1.5, 6))
    out = unit_power(fft.irfft((fft.rfft(sound + neighbour) + noise) * channel))
    limit = np.where(draw.sometimes(0.03), draw.uniform(1.5, 4), np.float32(99))
    return np.clip(out, -limit, limit) + white_noise(rng, (1, samples)) * (
        draw.sometimes(0.5) * draw.spread(1e-4, 3e-3)
    )


@dataclass
class _Draws:
    """Random settings (N, 1), one for each recording."""

    rng: np.random.Generator
    count: int

    def sometimes(self, chance: float) -> np.ndarray:
        return self.rng.random((self.count, 1)) < chance

    def uniform(self, low: float, high: float) -> np.ndarray:
        return self.rng.uniform(low, high, (self.count, 1)).astype(np.float32)

    def spread(self, low: float, high: float) -> np.ndarray:
        return log_uniform(self.rng, low, high, (self.count, 1))

    def colour(self, points: int, decibels: float, terms: int) -> np.ndarray:
        return smooth_curves(self.rng, self.count, points, decibels * NEPERS, terms) * self.uniform(0.2, 1.5)


def _passband(hertz: np.ndarray, bandwidth: float, draw: _Draws) -> np.ndarray:
    """The gain of a recorder's or a telephone's filters. A wide file may hold narrow audio."""
    top = np.where(draw.sometimes(0.15) | (bandwidth < 6000), draw.uniform(0.8, 1.05) * min(bandwidth, 7000), 2e4)
    top = np.where(draw.sometimes(0.05), draw.uniform(3300, 4000), top)
    bottom = np.where(draw.sometimes(0.6 if bandwidth < 5000 else 0.15), draw.uniform(100, 350), draw.uniform(10, 90))
    log_hertz = np.log(hertz + 1)
    loss = np.exp(np.clip((np.log(bottom) - log_hertz) * draw.uniform(2, 8), -30, 30))
    loss += np.exp(np.clip((log_hertz - np.log(top)) * draw.spread(8, 60), -30, 30))
    return np.exp(-np.log(1 + loss) * draw.uniform(0.5, 1)) * np.clip((0.99 - hertz / bandwidth) / 0.08, 0, 1)


def _side_branches(script: Script, rng: np.random.Generator) -> np.ndarray:
    """For each pair that the nose, windpipe and piriform sinuses add: tracks of its pole and zero, with widths."""
    count, scale = len(script.scale), script.scale[:, None, None]
    nasality = script.nasality[:, ::4, None]
    drift = smooth_curves(rng, count * 7, nasality.shape[1], 1.0, terms=4).reshape(count, 7, -1).transpose(0, 2, 1)
    # Sinus, nose, two of the windpipe, two anywhere, piriform.
    pole = rng.uniform((220, 800, 520, 1250, 1800, 2500, 3900), (330, 1200, 700, 1600, 3000, 5000, 5200), (count, 1, 7))
    pole = pole * scale * (1 + drift * (0, 0.02, 0.01, 0.01, 0.02, 0.02, 0.02))
    coupling = rng.random((count, 1, 1)) ** 0.7 * (rng.random((count, 1, 1)) > 0.1)
    gap = rng.normal(
        (0.04, 0.02, -0.02, -0.02, 0, 0, -0.06), (0.07, 0.05, 0.06, 0.05, 0.06, 0.1, 0.15), pole[:, :1].shape
    )
    nasal_gap = nasality * rng.uniform(-0.2, 1, (count, 1, 7)) * (0.2, 0.5, 0, 0, 0.15, 0, 0)
    gap = coupling * gap * (1 + 0.4 * drift) + nasal_gap
    width = np.array((90, 150, 130, 170, 220, 300, 500)) * scale * np.exp(rng.normal(0, 0.35, (count, 1, 7)))
    gap += script.breathiness[:, ::4, None] * rng.normal(0, 0.1, (count, 1, 7)) * (0, 0, 1, 1, 0.5, 0, 0)
    sharpness = np.exp(
        coupling * rng.normal((0, 0, 0, 0, 0, -0.1, -0.8), (0.25, 0.25, 0.25, 0.25, 0.3, 0.5, 0.5), (count, 1, 7))
    )
    tracks = np.broadcast_arrays(np.minimum(pole, 7000), width, np.minimum(pole * np.exp(gap), 7000), width * sharpness)
    return np.moveaxis(np.array(tracks), -1, 0)[..., None]


@cache
def _rooms(samples: int) -> np.ndarray:
    """Frequency responses of rooms, from dead to lively: a few early echoes and a decaying tail."""
    rng, count = np.random.default_rng(0), 1024
    time = np.arange(samples // 4) / RATE
    tail = white_noise(rng, (count, len(time))) * np.exp(-6.9 * time / rng.uniform(0.08, 0.5, (count, 1)))
    response = unit_power(tail * (time > 0.004)) / np.sqrt(len(time))
    response[np.arange(count)[:, None], rng.integers(8, 160, (count, 4))] += rng.normal(0, 0.4, (count, 4))
    response *= log_uniform(rng, 0.03, 0.6, (count, 1)) * (rng.random((count, 1)) < 0.6)
    response[:, 0] = 1
    return fft.rfft(response.astype(np.float32), samples)
