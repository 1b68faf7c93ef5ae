"""Users' data, which may have dates, names and an index, as the plain arrays of a `Series`; and results as tables.

pandas is imported only to make a table.
"""

import copy
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from statespeech.errors import ModelError
from statespeech.model.arrays import as_floats
from statespeech.model.dates import Clock, Times, as_times
from statespeech.model.model import Model, require_model
from statespeech.model.series import Series, check_series, require_observations

Names = tuple[str, ...] | None
IGNORE_INDEX = "To pair the rows by position whatever the index, pass {}.to_numpy()"


BY_STATE = ("mean", "std", "cov", "mc_error", "filter_error_shares", "particles", "predictor", "corrector", "quantiles")


class Labels(NamedTuple):
    """What the numbers of a run stand for. Names that the model does not give come from the first tables."""

    clock: Clock = Clock()
    states: Names = None
    channels: Names = None
    inputs: Names = None
    index: Any = None  # t as it was given
    size: int | None = None  # of the state, if a run adds components of its own

    @classmethod
    def of(cls, model: Model, unit: Any, origin: Any) -> Labels:
        require_model(model)
        size = None if model.correlation is None else len(model.start.mean)
        return cls(Clock(unit, origin), model.states, model.channels, size=size)  # type: ignore[arg-type]

    def read(self, t: Any, y: Any = None, inputs: Any = None) -> tuple[Series, Labels]:
        """The checked data, and the labels of their results, which can also read the data that follow."""
        times = as_times(t)
        numbers, clock = self.clock.count(t, times)
        y_values, channels = _columns("y", y, self.channels)
        input_values, input_names = _columns("inputs", inputs, self.inputs)
        series = check_series(numbers, y_values, input_values)
        tables = {name: table for name, table in (("t", t), ("y", y), ("inputs", inputs)) if _has_index(table)}
        if tables:
            _require_same_rows(tables, t, times, series.t)
        return series, Labels(clock, self.states, channels, input_names, copy.copy(t), self.size)

    def read_one(self, t: Any, y: Any = None, inputs: Any = None) -> tuple[Series, Labels]:
        """The same for one sample, whose y and inputs may be rows of tables."""
        y, channels = as_row("y", y, self.channels)
        inputs, input_names = as_row("inputs", inputs, self.inputs)
        t = t[()] if isinstance(t, np.ndarray) else t
        return Labels(self.clock, self.states, channels, input_names, size=self.size).read([t], y, inputs)

    def visible(self, fields: dict[str, Any]) -> dict[str, Any]:
        """Those of a result's fields that must lose a run's own components, without them."""
        names = [name for name in BY_STATE if fields.get(name) is not None] if self.size else []
        cut = {name: fields[name][..., : self.size] for name in names}
        return cut | {"cov": cut["cov"][..., : self.size, :]} if "cov" in cut else cut

    def state_names(self, count: int) -> list[str]:
        return list(self.states or (f"x[{i}]" for i in range(count)))

    def channel_names(self, count: int) -> list[str]:
        """One that a state also has begins with y_."""
        if self.channels is None:
            return [f"y[{i}]" for i in range(count)]
        return [f"y_{name}" if name in (self.states or ()) else name for name in self.channels]


def _is_pandas(values: Any, kind: str) -> bool:
    return "pandas" in sys.modules and isinstance(values, getattr(sys.modules["pandas"], kind))


def _has_index(values: Any) -> bool:
    return hasattr(values, "iloc")  # as a Series and a DataFrame have


def _match(name: str, given: list[Any], wanted: Names) -> tuple[list[int], Names]:
    """The places of the `wanted` names among those of a table's columns, and the names to hold later tables to."""
    if given == list(range(len(given))):  # pandas' default, which names nothing
        return given, wanted
    if wanted is None:
        are_names = all(isinstance(one, str) for one in given) and len(set(given)) == len(given)
        return list(range(len(given))), tuple(given) if are_names else None
    if unmatched := [one for one in wanted if given.count(one) != 1]:
        raise ModelError(
            f"{name} needs one column for each of {list(wanted)}, but has {given.count(unmatched[0])} named "
            f"{unmatched[0]!r} among {given}. Rename them, or pass {name}.to_numpy() to take them in order"
        )
    return [given.index(one) for one in wanted], wanted


def _column(name: str, column: Any) -> np.ndarray:
    is_numeric = column.dtype.kind in "biuf"  # as nullable types also say
    return column.to_numpy(float, na_value=np.nan) if is_numeric else as_floats(name, column)


def _columns(name: str, table: Any, wanted: Names) -> tuple[Any, Names]:
    if not _has_index(table):
        return table, wanted
    if table.ndim == 1:  # the user has picked this column, whatever it is called
        values = _column(name, table)
        return values, wanted or ((table.name,) if isinstance(table.name, str) and values.ndim == 1 else None)
    places, wanted = _match(name, list(table.columns), wanted)
    values = np.empty((len(table), len(places)))
    for column, place in zip(values.T, places):
        column[:] = _column(f"the column {table.columns[place]!r} of {name}", table.iloc[:, place])
    return values, wanted


def as_row(name: str, row: Any, wanted: Names) -> tuple[Any, Names]:
    """As a table of one row."""
    if not _has_index(row) or row.ndim != 1:
        return None if row is None else [row], wanted
    places, wanted = _match(name, list(row.index), wanted)
    return [_column(name, row.iloc[places])], wanted


def _require_same_rows(tables: dict[str, Any], t: Any, times: Times | None, numbers: np.ndarray) -> None:
    """Rows are paired by position, so refuse an index which says that they belong elsewhere."""
    first_name, first = next(iter(tables.items()))
    for name, table in tables.items():
        index = table.index
        if not index.equals(first.index) and set(index) == set(first.index):
            raise ModelError(f"{name} has the rows of {first_name} in another order. {IGNORE_INDEX.format(name)}")
        if first_name != "t" or not index.equals(first.index):  # or else it is of one table with t
            for level in map(index.get_level_values, range(index.nlevels)):
                if index.nlevels == 1 or as_times(level):
                    _require_index_of(name, level, t, times, numbers)


def _require_index_of(name: str, index: Any, t: Any, times: Times | None, numbers: np.ndarray) -> None:
    """Whole numbers with no name are taken to number the rows. Other numbers, and dates, are times."""
    own = as_times(index)
    if own and times:
        if own.kind != times.kind:
            raise ModelError(f"t holds {times.kind}, but the index of {name} {own.kind}. {IGNORE_INDEX.format(name)}")
        agrees = own.instants == times.instants
    elif own:  # the user has counted the dates, and only their order can be checked
        agrees = np.r_[True, own.instants[1:] >= own.instants[:-1]]
    elif times is None and _holds_times(index, t):
        agrees = np.isclose(_column(name, index), numbers, rtol=0, atol=1e-6 * np.ptp(numbers) / len(numbers))
    else:
        return
    if not agrees.all():
        row = agrees.argmin()
        raise ModelError(
            f"the index of {name} disagrees with t: in row {row} it is {index[row]}, and t is {list(t)[row]}. "
            f"Sort or reindex {name}. {IGNORE_INDEX.format(name)}"
        )


def _holds_times(index: Any, t: Any) -> bool:
    return index.dtype.kind == "f" or (index.dtype.kind in "iu" and (index.name is not None or _is_pandas(t, "Index")))


def _depth(values: Any) -> int:
    """The number of axes, judged by the first entry of each that is not None."""
    if isinstance(values, list | tuple):
        return 1 + _depth(next((row for row in values if row is not None), None))
    return getattr(values, "ndim", 1 if isinstance(values, range) else 0)


def is_many(t: Any, y: Any) -> bool:
    """Several series have a t each, or share one and have tables (T, m) as their y."""
    return _depth(t) > 1 or _depth(y) > 2


@contextmanager
def in_series(number: int) -> Iterator[None]:
    """Say which of several series an error is about."""
    try:
        yield
    except ValueError as error:
        if type(error).__module__ == ModelError.__module__:
            error.args = (f"in series {number}, {error}",)
        raise


def read_many(labels: Labels, t: Any, y: Any, inputs: Any) -> list[tuple[Series, Labels]]:
    """Each series has its own origin, unless one was given. All have the names of the first."""
    require_observations(y)
    if not is_many(t, y):
        return [labels.read(t, y, inputs)]
    has_own_times = _depth(t) > 1
    if has_own_times and not isinstance(t, list | tuple) and (_has_index(t) or t.shape[1] == 1):
        raise ModelError(f"t must be a vector of times, or a list of them for several series, not of shape {t.shape}")
    if _has_index(y) or (_has_index(inputs) and has_own_times):
        raise ModelError("with a t for each series, y and any inputs must be lists with an entry for each")
    times = t if has_own_times else [t] * len(y)
    inputs = [inputs] * len(y) if inputs is None or not (has_own_times or _depth(inputs) > 2) else inputs
    if not len(times) == len(y) == len(inputs):
        raise ModelError(f"for {len(times)} series, y and any inputs must each hold {len(times)}, one for each")
    data = []
    for number, parts in enumerate(zip(times, y, inputs)):
        with in_series(number):
            series, own = labels.read(*parts)
        data.append((series, own))
        labels = labels._replace(channels=own.channels, inputs=own.inputs)
    return data


def time_index(labels: Labels, t: np.ndarray) -> Any:
    """t as it was given, as a pandas Index."""
    import pandas

    given = t if labels.index is None else labels.index
    index = pandas.Index(np.atleast_1d(given) if isinstance(given, np.ndarray | np.generic) else given)
    return index.rename("t") if index.name is None and not _is_pandas(given, "Index") else index


def dataframe(
    columns: Iterable[tuple[str, np.ndarray]], labels: Labels, t: np.ndarray, paths: int | None = None
) -> Any:
    """From columns (T,), or (paths, T) under an index of two levels."""
    import pandas

    index = time_index(labels, t)
    if paths is not None:
        index = pandas.MultiIndex.from_product([pandas.RangeIndex(paths, name="path"), index])
    names, values = zip(*columns)
    return pandas.DataFrame(dict(enumerate(map(np.ravel, values))), index).set_axis(names, axis=1)
