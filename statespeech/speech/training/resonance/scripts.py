"""Random scripts for training speech: what the resonances and the sound sources do over an utterance."""

from functools import cache
from typing import NamedTuple

import numpy as np

from statespeech.speech.acoustics import tube
from statespeech.speech.training.voices import log_uniform, smooth_curves

STEP = 0.005  # seconds between the points of a track
POLES = 9
SEGMENTS = 16

# Round figures for F1-F4 of a 17.5 cm tract, in Hz, and how often each is drawn. Random tubes fill the gaps.
VOWELS = np.array(
    [
        (300, 2300, 2900, 3600, 2),  # i
        (290, 2350, 3200, 3650, 1.5),  # i, constricted further forward
        (400, 1980, 2600, 3500, 2),  # ɪ
        (430, 2100, 2680, 3500, 2),  # e
        (560, 1800, 2550, 3500, 2),  # ɛ
        (660, 1740, 2480, 3500, 2),  # æ
        (770, 1330, 2480, 3500, 2),  # a
        (720, 1120, 2520, 3450, 2),  # ɑ
        (600, 920, 2520, 3350, 2),  # ɔ
        (460, 850, 2420, 3300, 2),  # o
        (450, 1100, 2380, 3300, 2),  # ʊ
        (340, 920, 2280, 3300, 2.5),  # u
        (330, 1400, 2250, 3250, 1),  # ʉ
        (630, 1220, 2520, 3450, 2),  # ʌ
        (490, 1480, 2480, 3450, 2),  # ə
        (460, 1380, 1680, 3150, 3),  # ɝ
        (600, 1320, 1800, 3250, 1),  # ɑ˞
        (470, 1680, 2080, 3350, 0.7),  # ɛ˞
        (285, 1820, 2180, 3250, 1),  # y
        (410, 1550, 2250, 3300, 1),  # ø
        (330, 1300, 2420, 3400, 0.5),  # ɯ
        (300, 640, 2280, 3250, 0.7),  # w
        (350, 1080, 1480, 3100, 0.7),  # ɹ
        (370, 1000, 2750, 3400, 0.7),  # l
    ]
)
# F2 and F3 at a closure of the lips, the tongue tip, and the tongue body beside front and back vowels.
LOCI = np.array([(950, 2200), (1700, 2650), (2200, 2600), (1400, 2150)])
# How often each manner is drawn; its voice, aspiration and frication in dB; its nasality; how closed the tract is.
MANNERS = np.array(
    [
        (0.58, 0, -99, -99, 0, 0),  # vowel
        (0.08, -3, -99, -99, 1, 1),  # nasal
        (0.05, -20, -99, -99, 0, 1),  # voiced closure
        (0.03, -10, -99, -20, 0, 0.8),  # voiced fricative
        (0.07, -99, -99, -14, 0, 0.7),  # voiceless fricative
        (0.07, -99, -22, -99, 0, 0),  # aspiration
        (0.05, -99, -99, -99, 0, 1),  # voiceless closure
        (0.07, -99, -99, -99, 0, 0),  # pause
    ]
)
PAUSE = len(MANNERS) - 1


class Script(NamedTuple):
    """N utterances as tracks (N, points, ...)."""

    scale: np.ndarray  #: (N,) each speaker's resonances over those of a 17.5 cm tract
    frequency: np.ndarray  #: (N, points, POLES) in Hz
    bandwidth: np.ndarray
    pitch: np.ndarray
    breathiness: np.ndarray  #: 0 to 1; the open glottis lets the windpipe's resonances in
    voice: np.ndarray  #: amplitudes, about 1 in a vowel
    aspiration: np.ndarray
    frication: np.ndarray
    nasality: np.ndarray  #: 0 to 1
    creak: np.ndarray  #: 0 to 1
    voiced: np.ndarray  #: 1 where there are formants to measure, and 0 elsewhere


def random_script(rng: np.random.Generator, count: int, seconds: float) -> Script:
    """Speakers from large men to small children, at tempos from held vowels to quick speech."""
    time = np.arange(round(seconds / STEP) + 1) * STEP
    scale = np.interp(rng.random(count), [0, 0.04, 0.34, 0.39, 0.65, 0.92, 1], [0.86, 0.94, 1.06, 1.11, 1.23, 1.4, 1.6])
    manner = rng.choice(len(MANNERS), (count, SEGMENTS), p=MANNERS[:, 0]) * (rng.random((count, 1)) > 0.25)
    manner[:, 1:] *= (manner[:, :-1] == 0) | (rng.random((count, SEGMENTS - 1)) < 0.6)
    manner[rng.random(count) < 0.04] = PAUSE
    manner[np.arange(SEGMENTS) < rng.integers(2, 5, (count, 1)) * (rng.random((count, 1)) < 0.1)] = PAUSE
    levels, nasality, closure = MANNERS[manner, 1:4], MANNERS[manner, 4], MANNERS[manner, 5]
    tempo = log_uniform(rng, 0.07, 0.3, (count, 1))
    spans = np.maximum(tempo * np.exp(rng.normal(0, 0.35, manner.shape)), 0.045)
    spans[:, 1:] = np.where(
        closure[:, 1:] + closure[:, :-1] > 0, rng.uniform(0.045, 0.12, spans[:, 1:].shape), spans[:, 1:]
    )
    knots = np.cumsum(spans, axis=1) - spans[:, :1] - spans[:, 1:2] * rng.random((count, 1))
    position = np.array([np.interp(time, row, np.arange(SEGMENTS)) for row in knots], np.float32)
    segment = np.minimum(position.astype(int), SEGMENTS - 2)
    part, rows = position - segment.astype(np.float32), np.arange(count)[:, None]

    def follow(targets: np.ndarray, progress: np.ndarray) -> np.ndarray:
        weights = np.zeros((*segment.shape, SEGMENTS), np.float32)
        points = np.arange(len(time))
        weights[rows, points, segment], weights[rows, points, segment + 1] = 1 - progress, progress
        return weights @ targets.astype(np.float32)

    skewed = part ** np.exp(rng.normal(0, 0.3, manner.shape)).astype(np.float32)[rows, segment]
    eased = (1 - np.cos(np.pi * skewed)) / 2
    switch = rng.uniform(0.3, 0.7, manner.shape)[rows, segment]
    sudden = np.clip(0.5 + (part - switch) * (spans[rows, segment + 1] / rng.uniform(0.01, 0.05, (count, 1))), 0, 1)

    targets = _targets(rng, closure, steady=rng.random((count, 1)) < np.interp(tempo, [0.07, 0.3], [0.1, 0.8]))
    scaled = targets * scale[:, None, None]
    scaled[..., 0] += np.maximum(scale - 1, 0)[:, None] * rng.uniform(0, 300, (count, 1))  # short pharynxes raise F1
    frequency = follow(scaled, eased)
    tremor = smooth_curves(rng, count * 4, len(time), 1.0, terms=16).reshape(count, 4, -1).transpose(0, 2, 1)
    frequency[..., :4] *= 1 + tremor * rng.uniform(0, 0.012, (count, 1, 1)).astype(np.float32)
    for k in range(1, POLES):
        frequency[..., k] = np.maximum(frequency[..., k], frequency[..., k - 1] + 90)

    spread = (
        rng.normal(0, 0.25, (count, 1, 1)) + rng.normal(0, 0.27, (count, 1, POLES)) + rng.normal(0, 0.22, targets.shape)
    )
    widths = (48 + 0.022 * targets + 6e-6 * targets**2) * scale[:, None, None] * np.exp(spread)
    # Real upper formants are often all but lost in damping, above all beside the low F3 of an /r/.
    lost = rng.random((count, 1, POLES)) < (0.05, 0.06, 0.12, 0.3, 0.35, 0.35, 0.35, 0.35, 0.35)
    widths *= 1 + lost * rng.exponential((0.8, 1, 1, 1.3, 1.3, 1.3, 1.3, 1.3, 1.3), lost.shape)
    widths[..., 3:] *= 1 + np.clip((2100 - targets[..., 2:3]) / 400, 0, 1) * rng.uniform(0, 2.5, lost[..., 3:].shape)
    widths += np.maximum(scaled - 6800, 0) * 2  # or a pole would meet its own alias
    widths[..., 1:] *= 1 + nasality[..., None] * rng.uniform(0, 2, widths[..., 1:].shape)
    nasality = np.maximum(nasality, rng.random(manner.shape) ** 8 * 0.7)
    gains = 10 ** ((levels + rng.normal(0, (4, 6, 7), levels.shape)) / 20)
    creak = (rng.random(manner.shape) < 0.3) & (rng.random((count, 1)) < 0.15)
    sources = follow(np.dstack([gains, nasality, creak, levels[..., 0] > -15]), sudden).transpose(2, 0, 1)
    breathiness = follow(((levels[..., 0] < -50) | (rng.random(manner.shape) < 0.05))[..., None], eased)[..., 0]
    return Script(scale, frequency, follow(widths, eased), _pitch(rng, scale, len(time)), breathiness, *sources)


def _targets(rng: np.random.Generator, closure: np.ndarray, steady: np.ndarray) -> np.ndarray:
    """The resonances (N, SEGMENTS, POLES) that a 17.5 cm tract aims for. Steady speakers stay near one vowel."""
    count, shape = len(closure), closure.shape
    vowels = VOWELS[rng.choice(len(VOWELS), shape, p=VOWELS[:, 4] / VOWELS[:, 4].sum()), :4]
    vowels = vowels * np.exp(rng.normal(0, (0.08, 0.07, 0.04, 0.04), vowels.shape))
    vowels[..., 1:3] *= np.exp(rng.normal(-0.02, 0.06, (*shape, 1)) * (vowels[..., 2:3] < 1900))  # /r/ varies more
    tubes = _tube_resonances()
    low = np.where(rng.random((*shape, 1)) < 0.2, tubes[rng.integers(len(tubes), size=shape)], vowels)
    low += np.where(steady, 1 - rng.random(shape) ** 3 * 0.6, 0)[..., None] * (low[:, :1] - low)
    closed = np.dstack([rng.uniform(190, 310, shape), LOCI[rng.integers(len(LOCI), size=shape)]])
    reach = closure[..., None] * np.dstack([np.ones(shape), *[rng.uniform(0.3, 1, shape)] * 2])
    low[..., :3] += reach * (closed - low[..., :3])
    high = np.arange(4, POLES) * 1000 + 350 + rng.normal(0, 320, (count, 1, 1))
    high = high + rng.normal(0, 320, (count, 1, POLES - 4)) + rng.normal(0, 110, (*shape, POLES - 4))
    return np.sort(np.dstack([low * np.exp(rng.normal(0, (0.06, 0.035, 0.035, 0.06), (count, 1, 4))), high]))


def _pitch(rng: np.random.Generator, scale: np.ndarray, points: int) -> np.ndarray:
    count = len(scale)
    usual = np.interp(scale, [0.86, 1.04, 1.14, 1.3, 1.6], [105, 128, 205, 240, 310])
    mean = np.clip(usual * np.exp(rng.normal(0, np.where(rng.random(count) < 0.12, 0.45, 0.18))), 60, 520)
    creaky = rng.random(count) < 0.05
    mean = np.where(creaky, rng.uniform(45, 100, count), mean)
    contour = smooth_curves(rng, count, points, 1.0) * rng.uniform(0.01, 0.14, (count, 1))
    rough = np.where(creaky, rng.uniform(0.05, 0.3, count), log_uniform(rng, 0.001, 0.02, count))
    return mean[:, None] * np.exp(contour + rough[:, None] * rng.standard_normal((count, points)))


@cache
def _tube_resonances() -> np.ndarray:
    """F1-F4 of random smooth tubes with a narrow larynx."""
    rng = np.random.default_rng(0)
    larynx = np.interp(np.linspace(0, 1, 32), [0, 0.08, 0.2, 1], [-1.3, -1.2, 0, 0])
    areas = 2.0 * np.exp(larynx + smooth_curves(rng, 20_000, 32, 0.85, terms=7))
    return tube.resonances(areas, rng.normal(17.2, 0.6, len(areas)))[0]
