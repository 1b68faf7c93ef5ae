"""A model with its data and its exact laws."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

import statespeech as ss
from benchmarks.calibration import exact


class Case(NamedTuple):
    model: ss.Model  # whose parameter `noise` scales w
    t: np.ndarray
    y: np.ndarray
    laws: Callable[[np.ndarray, float], exact.Laws]  # given any samples and that parameter
    is_gaussian: bool
    methods: Mapping[str, Any] | None = None  # by name, if only these can take the model
    options: Mapping[str, Any] = {}  # of every verb
