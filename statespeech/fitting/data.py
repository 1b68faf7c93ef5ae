"""Checks on the one or many series that a fit is given."""

import numpy as np

from statespeech.errors import ModelError
from statespeech.model.model import Model
from statespeech.model.series import Series


def check_data(model: Model, data: list[Series]) -> None:
    equations = model.equations(*data[0].example())
    for series in data:
        if series.inputs.shape[1] != data[0].inputs.shape[1]:
            raise ModelError("the inputs of every series must have the same columns")
        equations.require_suitable(series)
    if all(np.isnan(series.y).all() for series in data):
        raise ModelError("every value of y is missing, so there is nothing to fit")
