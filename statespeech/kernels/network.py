"""A multi-layer perceptron over a block, and its derivatives. With one layer it is a plain matrix product."""

from collections.abc import Sequence
from typing import Annotated, Any

import numpy as np
from llvmlite.binding import get_host_cpu_features
from numba import types
from numba.extending import overload

from statespeech.kernels import (
    LANES,
    Block,
    Integers,
    Matrices,
    Struct,
    Vector,
    aligned,
    inline,
    inner,
    page,
    rows_of,
    view,
)
from statespeech.kernels._numba.jit import INNER, fully_optimised
from statespeech.kernels._numba.simd import every, lane_numbers, load, load_like, splat, store, where
from statespeech.kernels.blocks import within
from statespeech.kernels.maths import TANH_SCALE, float32_tanh_fraction, hold_for_tanh, tanh
from statespeech.kernels.tiles import add_products, outer, store_tile

HAS_AVX512 = get_host_cpu_features().get("avx512f", False)
ROUNDING, TANH_ERROR = 6e-8, 3e-6  # in float32
INPUT_ERROR = 2e-6  # the most that rounding a network's inputs may change a unit by


class Network(Struct):
    sizes: Integers  # of the input and of each layer
    sixes: Integers  # how many of each layer's groups have six units; the rest have four
    numbers: Vector  # for each group in turn, its biases and then its weights for each input
    float32_numbers: Annotated[np.ndarray, types.float32[::1]]
    reaches: Vector  # of each input: how large it may be in float32
    strips: Matrices  # one vector of columns goes through all layers, back and forth between two strips
    float32_strips: Annotated[np.ndarray, types.float32[:, :, ::1]]
    activations = Block("1, widest")


def _count_sixes(units: int) -> int:
    """Eight running sums are fastest. Four units make eight, except under AVX-512, where each makes only one."""
    if HAS_AVX512:
        return (units + 1) // 6
    return int(units > 4 and units % 4 in (1, 2))


def _table(weights: Sequence[np.ndarray], biases: Sequence[np.ndarray]) -> np.ndarray:
    parts = []
    for weight, bias in zip(weights, biases):
        split = 6 * _count_sixes(len(bias))
        layer = np.zeros((1 + len(weight), split + max(len(bias) - split + 3, 0) // 4 * 4))
        layer[0, : len(bias)], layer[1:, : len(bias)] = bias, weight
        for units, height in (layer[:, :split], 6), (layer[:, split:], 4):
            parts.append(units.reshape(len(layer), -1, height).transpose(1, 0, 2).ravel())
    return np.concatenate(parts)


def pack(weights: Sequence[np.ndarray], biases: Sequence[np.ndarray]) -> dict[str, np.ndarray]:
    """The parts of a `Network` that all its users can share, from (inputs, outputs) weights."""
    scaled = [weights[0], *(TANH_SCALE * weight for weight in weights[1:])]
    with np.errstate(all="ignore"):
        reaches = INPUT_ERROR / ROUNDING / np.abs(weights[0]).max(axis=1) / len(weights[0]) ** 0.5
        float32_numbers = _table(scaled, biases).astype(np.float32)
    return {
        "sizes": np.array([len(weights[0]), *map(len, biases)], np.int64),
        "sixes": np.array([_count_sixes(len(bias)) for bias in biases], np.int64),
        "numbers": _table(weights, biases),
        "float32_numbers": float32_numbers,
        "reaches": np.minimum(reaches, 1e30),
    }


def network(packed: dict[str, np.ndarray]) -> Network:
    widest = int(packed["sizes"].max()) + 3  # for the last group's spare units
    strips, float32_strips = aligned((2, widest, LANES)), aligned((2, widest, 2 * LANES), np.float32)
    return Network(strips=strips, float32_strips=float32_strips, widest=widest, **packed)


@inline
def _group(numbers: np.ndarray, start: int, x: np.ndarray, out: np.ndarray, rows: Any, biased: Any) -> int:
    biases, weights = view(numbers, start, 1, len(rows)), view(numbers, start + len(rows), len(x), len(rows))
    store_tile(out, rows, 0, add_products(outer(biases.T, rows, 0, biased), weights.T, rows, x, 0))
    return start + (1 + len(x)) * len(rows)


@inline
def _layer(net: Network, numbers: np.ndarray, strips: np.ndarray, layer: int, start: int, biased: Any) -> int:
    """Apply the layer whose numbers begin at `start`, and return where they end.

    `biased` is one in the lanes that take the bias.
    """
    x, out, top = rows_of(page(strips, layer & 1), 0, net.sizes[layer]), page(strips, 1 - (layer & 1)), 0
    for _ in range(net.sixes[layer]):
        start, top = _group(numbers, start, x, rows_of(out, top, 6), (0, 1, 2, 3, 4, 5), biased), top + 6
    while top < net.sizes[layer + 1]:
        start, top = _group(numbers, start, x, rows_of(out, top, 4), (0, 1, 2, 3), biased), top + 4
    return start


@inline
def _leave(strip: np.ndarray, out: np.ndarray, lane: int) -> None:
    for row in range(len(out)):
        store(out, row, lane, load(strip, row, 0))


def _exact_tanh(strip, units):  # type: ignore[no-untyped-def]
    for unit in range(units):
        store(strip, unit, 0, tanh(load(strip, unit, 0)))


def _float32_tanh(strip, units):  # type: ignore[no-untyped-def]
    # Three units are under way at once, each at a different stage, so that no step waits for the one before it.
    above, below = float32_tanh_fraction(hold_for_tanh(load(strip, 0, 0)))
    held = hold_for_tanh(load(strip, 1, 0))
    for unit in range(units):
        store(strip, unit, 0, above / below)
        above, below = float32_tanh_fraction(held)
        held = hold_for_tanh(load(strip, unit + 2, 0))


def activate(strip: np.ndarray, units: int) -> None:
    """Apply tanh to a strip's first rows: in float32, less its `TANH_SCALE`. Only kernels call it."""


@overload(activate, jit_options={"forceinline": True, **INNER})
def _activate(strip, units):  # type: ignore[no-untyped-def]
    return _float32_tanh if strip.dtype == types.float32 else _exact_tanh


@inline
def _apply(
    net: Network, numbers: np.ndarray, strips: np.ndarray, x: np.ndarray, out: np.ndarray, count: int, one: Any
) -> None:
    for lane in range(0, count, strips.shape[2]):
        strip, start = page(strips, 0), 0
        for row in range(len(x)):
            store(strip, row, 0, load_like(one, x, row, lane))
        for layer in range(len(net.sixes)):
            if layer:
                activate(strip, net.sizes[layer])
            strip, start = page(strips, 1 - (layer & 1)), _layer(net, numbers, strips, layer, start, one)
        _leave(strip, out, lane)


@inner
def _apply_exactly(net: Network, x: np.ndarray, out: np.ndarray, count: int) -> None:
    _apply(net, net.numbers, net.strips, x, out, count, splat(1.0))


def exact(net: Network, x: np.ndarray, out: np.ndarray, count: int) -> None:
    _apply_exactly(net, x, out, count)


@fully_optimised
def float32(net: Network, x: np.ndarray, out: np.ndarray, count: int) -> None:
    """In float32, which is three times as fast, unless that would cost the inputs too many digits."""
    is_near = True
    for row in range(len(x)):
        for lane in range(0, count, LANES):
            is_near &= every(within(abs(load(x, row, lane)), lane, 0, count) <= net.reaches[row])
    if is_near:
        _apply(net, net.float32_numbers, net.float32_strips, x, out, count, splat(np.float32(1)))
    else:
        _apply_exactly(net, x, out, count)


def linearised(net: Network, x: np.ndarray, out: np.ndarray, count: int) -> None:
    """The value at column 0, and the derivative along each other column."""
    sizes, activations, is_value = net.sizes, net.activations, lane_numbers() == 0
    # Each strip carries the value beside seven directions. From right to left, the next overwrites that copy.
    for lane in range(max(count - 2, 0) // (LANES - 1) * (LANES - 1), -1, 1 - LANES):
        strip, start, reach = page(net.strips, 0), 0, splat(0.0)
        for row in range(len(x)):
            store(strip, row, 0, where(is_value, x[row, 0], load(x, row, lane)))
            reach += abs(load(x, row, lane))
        if lane and every(is_value | (reach == 0)):  # as in the columns of noises that are yet to be added
            for row in range(len(out)):
                store(out, row, lane, splat(0.0))
            continue
        for layer in range(len(sizes) - 1):
            hidden = sizes[layer] if layer else 0
            for unit in range(hidden):
                activations[0, unit] = strip[unit, 0]
            for unit in range(0, hidden, LANES):
                store(activations, 0, unit, tanh(load(activations, 0, unit)))
            for unit in range(hidden):
                value = activations[0, unit]
                store(strip, unit, 0, where(is_value, value, load(strip, unit, 0) * (1 - value * value)))
            start = _layer(net, net.numbers, net.strips, layer, start, where(is_value, 1.0, 0.0))
            strip = page(net.strips, 1 - (layer & 1))
        _leave(strip, out, lane)
