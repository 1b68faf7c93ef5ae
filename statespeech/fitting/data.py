"""The one or many series that a fit is given."""

from typing import Any

import numpy as np

from statespeech.errors import ModelError
from statespeech.model.model import Model
from statespeech.model.series import Series, check_series, require_observations


def _is_nested(values: Any) -> bool:
    if isinstance(values, list | tuple):
        first = next((row for row in values if row is not None), 0)
        return isinstance(first, list | tuple) or np.ndim(first) > 0
    return np.ndim(values) > 1


def many_series(t: Any, y: Any, inputs: Any) -> list[Series]:
    """Several series have a t each, or share one and have tables (T, m) as their y."""
    require_observations(y)
    has_tables = _is_nested(y) and _is_nested(y[0] if isinstance(y, list | tuple) else np.asarray(y)[0])
    if not (_is_nested(t) or has_tables):
        return [check_series(t, y, inputs)]
    times = t if _is_nested(t) else [t] * len(y)
    shares_inputs = inputs is None or not (_is_nested(t) or (_is_nested(inputs) and _is_nested(inputs[0])))
    inputs = [inputs] * len(y) if shares_inputs else inputs
    if not len(times) == len(y) == len(inputs):
        raise ModelError(f"for {len(times)} series, y and any inputs must each hold {len(times)}, one for each")
    data = []
    for index, parts in enumerate(zip(times, y, inputs)):
        try:
            data.append(check_series(*parts))
        except ModelError as error:
            raise ModelError(f"in series {index}, {error}") from None
    return data


def check_data(model: Model, data: list[Series]) -> None:
    equations = model.equations(*data[0].example())
    for series in data:
        if series.inputs.shape[1] != data[0].inputs.shape[1]:
            raise ModelError("the inputs of every series must have the same columns")
        equations.require_suitable(series)
    if all(np.isnan(series.y).all() for series in data):
        raise ModelError("every value of y is missing, so there is nothing to fit")
