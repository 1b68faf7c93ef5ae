"""A multi-layer perceptron over a block, and its derivatives. With one layer it is a plain matrix product."""

from collections.abc import Sequence
from typing import Annotated, Any

import numpy as np
from numba import types

from statespeech.kernels.blocks import add_tile_product
from statespeech.kernels.jit import address_of, inline, keyed_by_source
from statespeech.kernels.maths import rough_tanh, tanh
from statespeech.kernels.memory import aligned, block, page, rows_of, view
from statespeech.kernels.simd import LANES, lane_numbers, load, splat, store, where
from statespeech.kernels.structs import BLOCK_TYPE, Integers, Matrices, Matrix, Struct, Vector, struct


@struct
class Network(Struct):
    sizes: Integers  # of the input and of each layer
    numbers: Vector  # for each layer, its (outputs, inputs) weights and then its biases
    rough_numbers: Annotated[np.ndarray, types.float32[::1]]
    tiles: Matrices  # one vector of columns goes through all layers, back and forth between two tiles
    rough_tiles: Annotated[np.ndarray, types.float32[:, :, ::1]]
    activations: Matrix


def pack(weights: Sequence[np.ndarray], biases: Sequence[np.ndarray]) -> dict[str, np.ndarray]:
    """The parts of a `Network` that all its users can share, from (inputs, outputs) weights."""
    numbers = np.concatenate([part for weight, bias in zip(weights, biases) for part in (weight.T.ravel(), bias)])
    sizes = np.array([len(weights[0]), *map(len, biases)], np.int64)
    with np.errstate(over="ignore"):
        return {"sizes": sizes, "numbers": numbers, "rough_numbers": numbers.astype(np.float32)}


def network(packed: dict[str, np.ndarray]) -> Network:
    widest = int(packed["sizes"].max())
    tiles, rough_tiles = aligned((2, widest, LANES)), aligned((2, widest, 2 * LANES), np.float32)
    return Network(tiles=tiles, rough_tiles=rough_tiles, activations=block(1, widest), **packed)


@inline
def _layer(sizes: np.ndarray, numbers: np.ndarray, tiles: np.ndarray, layer: int, start: int, biased: Any) -> Any:
    """Apply the layer whose numbers begin at `start`. Returns its tile, and where the next layer's begin."""
    inputs, outputs = sizes[layer], sizes[layer + 1]
    out, biases = rows_of(page(tiles, 1 - (layer & 1)), 0, outputs), start + inputs * outputs
    for unit in range(outputs):
        store(out, unit, 0, biased * numbers[biases + unit])
    add_tile_product(view(numbers, start, outputs, inputs), rows_of(page(tiles, layer & 1), 0, inputs), out, 0)
    return out, biases + outputs


@inline
def _enter(x: np.ndarray, lane: int, tile: np.ndarray) -> None:
    for row in range(len(x)):
        for part in range(0, tile.shape[1], LANES):
            store(tile, row, part, load(x, row, lane + part))


@inline
def _leave(tile: np.ndarray, out: np.ndarray, lane: int) -> None:
    for row in range(len(out)):
        store(out, row, lane, load(tile, row, 0))


@keyed_by_source
def exact(net: Network, x: np.ndarray, out: np.ndarray, count: int) -> None:
    layers = len(net.sizes) - 1
    for lane in range(0, count, LANES):
        _enter(x, lane, page(net.tiles, 0))
        start = 0
        for layer in range(layers):
            tile, start = _layer(net.sizes, net.numbers, net.tiles, layer, start, splat(1.0))
            for unit in range(len(tile) if layer < layers - 1 else 0):
                store(tile, unit, 0, tanh(load(tile, unit, 0)))
        _leave(page(net.tiles, layers & 1), out, lane)


@keyed_by_source
def rough(net: Network, x: np.ndarray, out: np.ndarray, count: int) -> None:
    """In float32, which is three times as fast."""
    layers = len(net.sizes) - 1
    for lane in range(0, count, 2 * LANES):
        _enter(x, lane, page(net.rough_tiles, 0))
        start = 0
        for layer in range(layers):
            tile, start = _layer(net.sizes, net.rough_numbers, net.rough_tiles, layer, start, splat(np.float32(1)))
            for unit in range(len(tile) if layer < layers - 1 else 0):
                store(tile, unit, 0, rough_tanh(load(tile, unit, 0)))
        _leave(page(net.rough_tiles, layers & 1), out, lane)


@keyed_by_source
def linearised(net: Network, x: np.ndarray, out: np.ndarray, count: int) -> None:
    """The value at column 0, and the derivative along each other column."""
    layers, activations = len(net.sizes) - 1, net.activations
    is_value = lane_numbers() == 0
    # Each tile carries the value beside seven directions, so that it needs nothing from the others.
    for lane in range(max(count - 2, 0) // (LANES - 1) * (LANES - 1), -1, 1 - LANES):
        tile, start = page(net.tiles, 0), 0
        for row in range(len(x)):
            store(tile, row, 0, where(is_value, x[row, 0], load(x, row, lane)))
        for layer in range(layers):
            tile, start = _layer(net.sizes, net.numbers, net.tiles, layer, start, where(is_value, 1.0, 0.0))
            if layer < layers - 1:
                for unit in range(len(tile)):
                    activations[0, unit] = tile[unit, 0]
                for unit in range(0, len(tile), LANES):
                    store(activations, 0, unit, tanh(load(activations, 0, unit)))
                for unit in range(len(tile)):
                    value = activations[0, unit]
                    store(tile, unit, 0, where(is_value, value, load(tile, unit, 0) * (1 - value * value)))
        _leave(tile, out, lane)  # from right to left, so the next tile overwrites this one's copy of the value


def address(variant: Any) -> int:
    return address_of(variant, Network._numba_type_, BLOCK_TYPE, BLOCK_TYPE, types.int64)
