"""Normal and uniform draws that depend only on their address: a key, a step, a stream and a position.

Philox4x32-7 (Salmon, Moraes, Dror and Shaw 2011), the fewest rounds that they found to pass BigCrush, turns an address
into bits. Those seed each stretch of a stream, which Doty-Humphrey's SFC64 then fills at a third of the cost. Normals
come from the Box–Muller transform in float32, and reach ±6.66, beyond which lies a share of 3e-11.
"""

import hashlib
import operator
import secrets
from math import factorial, log, pi
from typing import Any

import numpy as np
from numpy.random.bit_generator import ISeedSequence

from statespeech.kernels import LANES, Block, Matrix, Struct, inline, inline_view, inner, kernel, view
from statespeech.kernels._numba.simd import (
    alternate,
    convert,
    first,
    lane_numbers,
    load,
    polynomial,
    reinterpret,
    sqrt,
    store,
)
from statespeech.kernels.maths import economised, split_float32_log

WORD = 0xFFFFFFFF
BATCH = 4 * LANES  # normals from two vectors of bits
STRETCH = 32  # batches from one seed; a draw that starts within them makes the bits of the earlier ones too
LOG_SERIES = economised(lambda n: -2 / (2 * n + 1), 0, 0.02944, 3)
SINE_SERIES = economised(lambda n: (-1) ** n / factorial(2 * n + 1), 0, (pi / 4) ** 2, 4)
COSINE_SERIES = economised(lambda n: (-1) ** n / factorial(2 * n), 0, (pi / 4) ** 2, 4)


def settle_seed(seed: int | None) -> int:
    if seed is None:
        return secrets.randbits(63)
    try:
        return operator.index(seed)
    except TypeError:
        raise TypeError(f"seed must be a whole number or None, not {seed!r}") from None


def key_for(seed: int, purpose: str) -> int:
    """Give each use of one seed an unrelated key, so that a filter cannot replay the simulation's noise."""
    return int.from_bytes(hashlib.blake2b(f"{purpose} {seed}".encode(), digest_size=8).digest(), signed=True)


class _Entropy(ISeedSequence):
    """A hash in place of NumPy's `SeedSequence`, which takes as long as a short run."""

    def __init__(self, text: str) -> None:
        self.text = text

    def generate_state(self, n_words: int, dtype: Any = np.uint32) -> np.ndarray:
        return np.frombuffer(hashlib.shake_128(self.text.encode()).digest(8 * n_words), dtype, n_words)


def generator_for(seed: int, purpose: str) -> np.random.Generator:
    """A NumPy generator for draws that are made outside kernels."""
    return np.random.Generator(np.random.PCG64(_Entropy(f"{purpose} {seed}")))  # type: ignore[arg-type]


@inline
def _round(words: Any, key: int, number: int) -> Any:
    a, b, c, d = words
    left, right = (a & WORD) * 0xD2511F53, (c & WORD) * 0xCD9E8D57
    low, high = key + number * 0x9E3779B9, (key >> 32) + number * 0xBB67AE85
    return (right >> 32) ^ (b ^ low), right, (left >> 32) ^ (d ^ high), left


@inline
def philox(counter: Any, key: int) -> Any:
    """Four random words from a counter of four. Each sits in the low half of a 64-bit lane, under rubbish."""
    words = _round(_round(_round(_round(counter, key, 0), key, 1), key, 2), key, 3)
    return _round(_round(_round(words, key, 4), key, 5), key, 6)


@inline
def _words(key: int, step: int, stream: int, vector: int) -> Any:
    lanes = reinterpret(lane_numbers() + 2.0**52, np.uint64) & WORD
    zero, position = lanes & 0, vector * LANES
    # The step and the position share the last word, which gives each of them 48 bits.
    return philox((lanes + position, zero + step, zero + stream, zero + ((position >> 32) | (step >> 32 << 16))), key)


@inline
def _seed(key: int, step: int, stream: int, vector: int) -> Any:
    """Two vectors of 64 random bits."""
    a, b, c, d = _words(key, step, stream, vector)
    return (a & WORD) | (b << 32), (c & WORD) | (d << 32)


@inline
def sfc64(state: Any) -> Any:
    """64 random bits in each lane, and the next state."""
    a, b, c, counter = state
    bits = a + b + counter
    return bits, (b ^ (b >> 11), c + (c << 3), ((c << 24) | (c >> 40)) + bits, counter + 1)


@inline
def _fill_bits(out: np.ndarray, batches: int, key: int, step: int, stream: int, first_batch: int) -> None:
    for stretch in range(first_batch // STRETCH, (first_batch + batches + STRETCH - 1) // STRETCH):
        state = _seed(key, step, stream, 2 * stretch) + _seed(key, step, stream, 2 * stretch + 1)
        start = stretch * STRETCH - first_batch
        for i in range(start, min(start + STRETCH, batches)):
            radii, state = sfc64(state)
            angles, state = sfc64(state)
            store(out, 0, BATCH * max(i, 0), reinterpret(radii, np.float64))
            store(out, 0, BATCH * max(i, 0) + LANES, reinterpret(angles, np.float64))


@inline
def radius_of(words: Any) -> Any:
    """√(-log u) for the uniform u in a word's low 31 bits, with its top bit as the sign."""
    exponent, s = split_float32_log(convert(words & 0x7FFFFFFF, np.float32) + 0.5)
    radius = sqrt(convert(31 - exponent, np.float32) * log(2.0) + s * polynomial(s * s, LOG_SERIES))
    return reinterpret(reinterpret(radius, np.int32) | (words & -(2**31)), np.float32)


@inline
def direction_of(words: Any) -> Any:
    """A uniform point on the right half of the circle of radius √2."""
    # Turning an angle within ±π/4 by π/4 covers one quadrant, and the word's lowest bit mirrors it.
    angle = convert(words, np.float32) * (pi / 2**33)
    sine, cosine = angle * polynomial(angle * angle, SINE_SERIES), polynomial(angle * angle, COSINE_SERIES)
    return cosine + sine, reinterpret(reinterpret(cosine - sine, np.int32) ^ (words << 31), np.float32)


@inner
def fill_normals(out: np.ndarray, batches: int, key: int, step: int, stream: int, first_batch: int) -> None:
    """Write batches of 32 normals along the one row of `out`."""
    # Short loops overlap their iterations better than one long one, so `out` holds the bits in between.
    _fill_bits(out, batches, key, step, stream, first_batch)
    for i in range(batches):
        store(out, 0, BATCH * i, reinterpret(radius_of(reinterpret(load(out, 0, BATCH * i), np.int32)), np.float64))
    for i in range(batches):
        radius = reinterpret(load(out, 0, BATCH * i), np.float32)
        across, up = direction_of(reinterpret(load(out, 0, BATCH * i + LANES), np.int32))
        store(out, 0, BATCH * i, radius * across)
        store(out, 0, BATCH * i + 2 * LANES, radius * up)


@inner
def fill_labelled_normals(
    out: np.ndarray, labels: np.ndarray, first_label: int, key: int, step: int, position: int, count: int
) -> None:
    """Give each lane the normals of its own label, a whole number. This takes longer than filling a stream."""
    for lane in range(0, count, LANES):
        label = reinterpret(load(labels, 0, lane) + (first_label + 2.0**52), np.uint64) & WORD
        zero = label & 0
        for row in range(0, len(out), 4):
            a, b, c, d = philox((label, zero + step, zero + position, zero + (row | (position >> 32 << 20))), key)
            radius = radius_of(reinterpret((a & WORD) | (b << 32), np.int32))
            across, up = direction_of(reinterpret((c & WORD) | (d << 32), np.int32))
            four = alternate(radius * across) + alternate(radius * up)
            for i in range(min(4, len(out) - row)):
                store(out, row + i, lane, four[i])


@kernel
def _fill_row(out: Matrix, key: int) -> None:
    for start in range(0, out.shape[1], STRETCH * BATCH):
        batches = min((out.shape[1] - start) // BATCH, STRETCH)
        fill_normals(view(out, start, 1, batches * BATCH), batches, key, 0, 0, start // BATCH)


def standard_normals(rng: np.random.Generator, rows: int, count: int) -> np.ndarray:
    """(rows, count), ten times as fast as the generator's own."""
    out = np.empty((1, (rows * count + BATCH - 1) & -BATCH))
    _fill_row(out, rng.bit_generator.random_raw() >> 1)
    return out[0, : rows * count].reshape(rows, count)


@inner
def uniform(key: int, step: int, stream: int, position: int) -> float:
    """One draw from (0, 1). Give uniforms a stream that no normals use."""
    return (first(_words(key, step, stream, position)[0] & WORD) + 0.5) / 2.0**32


class Normals(Struct):
    """A reader of streams of normals, one stream at a time."""

    key: int = 0
    step: int = 0
    stream: int = 0
    position: int = 0
    ahead: int = BATCH  # draws go on to a multiple of this; a stretch suits a long stream that is read in small pieces
    start: int = 0  # the stream's positions from `start` up to `end` are in the buffer
    end: int = 0
    buffer = Block("1, most + ahead + 2 * BATCH")  # `most` is how many can be handed out at a time


@inline
def seek(source: Normals, step: int, stream: int, position: int) -> None:
    source.step, source.stream, source.position = step, stream, position
    source.start = source.end = 0


@inline
def _take(source: Normals, count: int) -> int:
    """Make the stream's next `count` normals, and return where in the buffer they start."""
    position, end = source.position, source.position + count
    if end > source.end:
        source.start, source.end = position & -BATCH, (end + source.ahead - 1) & -source.ahead
        batches = (source.end - source.start) // BATCH
        fill_normals(source.buffer, batches, source.key, source.step, source.stream, position // BATCH)
    source.position = end
    return position - source.start


@inline_view
def draw(source: Normals, rows: int, count: int) -> np.ndarray:
    """The stream's next (rows, count) normals, valid until the next draw."""
    return view(source.buffer, _take(source, rows * count), rows, count)
