"""A multi-layer perceptron over a block, and its derivatives. With one layer it is a plain matrix product."""

from collections.abc import Sequence
from typing import Annotated, Any

import numpy as np
from numba import types
from numba.extending import overload

from statespeech.kernels.blocks import add_six_products, store_six
from statespeech.kernels.jit import address_of, inline, keyed_by_source
from statespeech.kernels.maths import rough_tanh, tanh
from statespeech.kernels.memory import aligned, block, page, rows_of, view
from statespeech.kernels.simd import LANES, lane_numbers, load, splat, store, where
from statespeech.kernels.structs import BLOCK_TYPE, Integers, Matrices, Matrix, Struct, struct

GROUP = 6  # units computed together; see `blocks.add_six_products`


@struct
class Network(Struct):
    sizes: Integers  # of the input and of each layer
    numbers: Matrix  # for each group of units in turn, a row of biases and then a row of weights for each input
    rough_numbers: Annotated[np.ndarray, types.float32[:, ::1]]
    tiles: Matrices  # one vector of columns goes through all layers, back and forth between two tiles
    rough_tiles: Annotated[np.ndarray, types.float32[:, :, ::1]]
    activations: Matrix


def pack(weights: Sequence[np.ndarray], biases: Sequence[np.ndarray]) -> dict[str, np.ndarray]:
    """The parts of a `Network` that all its users can share, from (inputs, outputs) weights."""
    groups = []
    for weight, bias in zip(weights, biases):
        layer = np.zeros((1 + len(weight), -(-len(bias) // GROUP) * GROUP))
        layer[0, : len(bias)], layer[1:, : len(bias)] = bias, weight
        groups.append(layer.reshape(len(layer), -1, GROUP).transpose(1, 0, 2).reshape(-1, GROUP))
    numbers, sizes = np.concatenate(groups), np.array([len(weights[0]), *map(len, biases)], np.int64)
    with np.errstate(over="ignore"):
        return {"sizes": sizes, "numbers": numbers, "rough_numbers": numbers.astype(np.float32)}


def network(packed: dict[str, np.ndarray]) -> Network:
    widest = int(packed["sizes"].max()) + GROUP
    tiles, rough_tiles = aligned((2, widest, LANES)), aligned((2, widest, 2 * LANES), np.float32)
    return Network(tiles=tiles, rough_tiles=rough_tiles, activations=block(1, widest), **packed)


@inline
def _layer(sizes: np.ndarray, numbers: np.ndarray, tiles: np.ndarray, layer: int, start: int, biased: Any) -> int:
    """Apply the layer whose numbers begin at row `start`, and return where they end.

    `biased` is one in the lanes that take the bias.
    """
    x, out = rows_of(page(tiles, layer & 1), 0, sizes[layer]), page(tiles, 1 - (layer & 1))
    for top in range(0, sizes[layer + 1], GROUP):
        biases, weights = view(numbers, start * GROUP, 1, GROUP), view(numbers, (start + 1) * GROUP, len(x), GROUP)
        a, b, c, d, e, f = biases[0, 0], biases[0, 1], biases[0, 2], biases[0, 3], biases[0, 4], biases[0, 5]
        sums = biased * a, biased * b, biased * c, biased * d, biased * e, biased * f
        rows = 0, 1, 2, 3, 4, 5
        store_six(rows_of(out, top, GROUP), rows, 0, add_six_products(sums, weights.T, rows, x, 0))
        start += 1 + len(x)
    return start


@inline
def _leave(tile: np.ndarray, out: np.ndarray, lane: int) -> None:
    for row in range(len(out)):
        store(out, row, lane, load(tile, row, 0))


def activate(x: Any) -> Any:
    """tanh, as precise as its lanes. Only kernels call it."""


@overload(activate, jit_options={"forceinline": True})
def _activate(x):  # type: ignore[no-untyped-def]
    return (lambda x: rough_tanh(x)) if x.dtype == types.float32 else (lambda x: tanh(x))


@inline
def _apply(
    sizes: np.ndarray, numbers: np.ndarray, tiles: np.ndarray, x: np.ndarray, out: np.ndarray, count: int, one: Any
) -> None:
    layers, width = len(sizes) - 1, tiles.shape[2]
    for lane in range(0, count, width):
        tile, start = page(tiles, 0), 0
        for row in range(len(x)):
            for part in range(0, width, LANES):
                store(tile, row, part, load(x, row, lane + part))
        for layer in range(layers):
            for unit in range(0, sizes[layer] if layer else 0, 2):  # two at once keep the divider busy
                a, b = activate(load(tile, unit, 0)), activate(load(tile, unit + 1, 0))
                store(tile, unit, 0, a)
                store(tile, unit + 1, 0, b)
            tile, start = page(tiles, 1 - (layer & 1)), _layer(sizes, numbers, tiles, layer, start, one)
        _leave(tile, out, lane)


@keyed_by_source
def exact(net: Network, x: np.ndarray, out: np.ndarray, count: int) -> None:
    _apply(net.sizes, net.numbers, net.tiles, x, out, count, splat(1.0))


@keyed_by_source
def rough(net: Network, x: np.ndarray, out: np.ndarray, count: int) -> None:
    """In float32, which is three times as fast."""
    _apply(net.sizes, net.rough_numbers, net.rough_tiles, x, out, count, splat(np.float32(1)))


@keyed_by_source
def linearised(net: Network, x: np.ndarray, out: np.ndarray, count: int) -> None:
    """The value at column 0, and the derivative along each other column."""
    sizes, activations, is_value = net.sizes, net.activations, lane_numbers() == 0
    # Each tile carries the value beside seven directions. From right to left, the next overwrites that copy.
    for lane in range(max(count - 2, 0) // (LANES - 1) * (LANES - 1), -1, 1 - LANES):
        tile, start = page(net.tiles, 0), 0
        for row in range(len(x)):
            store(tile, row, 0, where(is_value, x[row, 0], load(x, row, lane)))
        for layer in range(len(sizes) - 1):
            hidden = sizes[layer] if layer else 0
            for unit in range(hidden):
                activations[0, unit] = tile[unit, 0]
            for unit in range(0, hidden, LANES):
                store(activations, 0, unit, tanh(load(activations, 0, unit)))
            for unit in range(hidden):
                value = activations[0, unit]
                store(tile, unit, 0, where(is_value, value, load(tile, unit, 0) * (1 - value * value)))
            start = _layer(sizes, net.numbers, net.tiles, layer, start, where(is_value, 1.0, 0.0))
            tile = page(net.tiles, 1 - (layer & 1))
        _leave(tile, out, lane)


def address(variant: Any) -> int:
    return address_of(variant, Network._numba_type_, BLOCK_TYPE, BLOCK_TYPE, types.int64)
