"""Traced expressions as programs over blocks, compiled when they are first needed. See `kernels.program`."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from statespeech.codegen.cache import load_function
from statespeech.codegen.emit import Source, emit
from statespeech.codegen.graph import Reads, reads_of, walk
from statespeech.codegen.writer import Form
from statespeech.kernels import LANES, block
from statespeech.kernels.program import NO_MATRIX, Program, link


class BlockFunction:
    """Traced outputs, compiled when a mode is first asked for.

    `noises_per_step` says that they are the next state, so that one call may be able to take many steps.
    """

    def __init__(self, outputs: Iterable[Any], noises_per_step: int | None = None) -> None:
        self.outputs, self.noises_per_step = list(outputs), noises_per_step
        self.reads = reads_of(self.outputs)
        callees = [node.detail for node in walk(self.outputs) if node.name == "call"]
        self.has_calls = bool(callees)
        self.weights = sum(weight.size for callee in callees for weight in getattr(callee, "weights", ()))
        self._compiled: dict[Form, tuple[Callable[..., None], np.ndarray, Source]] = {}

    def repeats(self, mode: str, lanes: int) -> bool:
        """Whether one call takes many steps. With more lanes, it is faster to overlap theirs within each step."""
        is_closed = self.noises_per_step is not None and not (self.has_calls or self.reads & Reads.TIME)
        return is_closed and mode != "linearised" and lanes <= 4 * LANES

    def program(self, mode: str, lanes: int, known: np.ndarray) -> Program:
        """A program for blocks of up to `lanes` columns."""
        # With few paths the steps wait for each other, and idle lanes would only get in their way.
        width = LANES if mode == "linearised" or lanes > LANES // 2 else LANES // 2 if lanes > 1 else 1
        form = Form(mode == "linearised", width, self.noises_per_step if self.repeats(mode, lanes) else None)
        if form not in self._compiled:
            with np.errstate(all="ignore"):
                source = emit(self.outputs, form)
            self._compiled[form] = load_function(source.text), np.array(source.data, float), source
        function, data, source = self._compiled[form]
        scratch = block(source.scratch_rows, lanes + LANES) if source.scratch_rows else NO_MATRIX
        return link(function, [callee.link(mode) for callee in source.callees], known, data, scratch)
