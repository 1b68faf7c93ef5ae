"""Dates and durations as numbers in a model's time. pandas' types are known by their attributes."""

import re
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime, timedelta
from typing import Any, NamedTuple

import numpy as np

from statespeech.errors import ModelError

FIXED_UNITS = {name: np.timedelta64(1, name) for name in ("ns", "us", "ms", "s", "h", "D", "W")}  # type: ignore
FIXED_UNITS["min"] = np.timedelta64(1, "m")
MONTHS = {"M": 1, "Q": 3, "Y": 12}
UNIT = re.compile(r"(\d+(?:\.\d+)?)? ?([A-Za-z]+)")
DURATIONS, DATES, ZONED_DATES, NUMBERS = "durations", "dates", "dates in a time zone", "numbers"


class Times(NamedTuple):
    """Dates or durations, as NumPy's."""

    kind: str
    instants: np.ndarray  # in UTC, if they have a zone
    local: np.ndarray  # as the clock on the wall shows them


def _coarse(values: np.ndarray) -> np.ndarray:
    """In microseconds if no digit is lost, as differences in nanoseconds overflow beyond 292 years."""
    coarse = values.astype(f"{values.dtype.kind}8[us]")
    return values if np.datetime_data(values.dtype)[0] == "ns" and (coarse != values).any() else coarse


def _from_numpy(values: np.ndarray) -> Times:
    if values.dtype.kind == "m" and np.datetime_data(values.dtype)[0] in MONTHS:
        raise ModelError("durations in months or years have no fixed length: give them as plain numbers")
    values = _coarse(values)
    return Times(DURATIONS if values.dtype.kind == "m" else DATES, values, values)


def _one_time(value: Any) -> tuple[str, Any, Any]:
    """The fields of `Times`, for one."""
    if isinstance(value, str):
        with suppress(ValueError):
            value = datetime.fromisoformat(value)
    value = getattr(value, "start_time", value)  # of a Period
    if isinstance(value, timedelta | np.timedelta64):
        duration = _from_numpy(np.array([np.timedelta64(getattr(value, "asm8", value))])).instants[0]  # type: ignore
        return DURATIONS, duration, duration
    if isinstance(value, datetime) and value.tzinfo:
        return ZONED_DATES, _one_time(value.astimezone(UTC).replace(tzinfo=None))[1], _local(value)
    if isinstance(value, date | np.datetime64):
        return DATES, _local(value), _local(value)
    return NUMBERS, value, value


def _local(value: Any) -> np.datetime64:
    value = value.replace(tzinfo=None) if getattr(value, "tzinfo", None) else value
    return value.to_datetime64() if hasattr(value, "to_datetime64") else np.datetime64(value)


def as_times(t: Any) -> Times | None:
    """None unless t is a vector of dates or durations. A period stands for its start."""
    if not isinstance(t, list | tuple):
        t = getattr(t, "array", t)  # of a pandas Index or Series
        t = t.to_timestamp() if hasattr(t, "to_timestamp") and hasattr(t, "freq") else t
        if getattr(t, "tz", None) and np.ndim(t) == 1:
            return Times(ZONED_DATES, *(_coarse(np.asarray(one)) for one in (t.tz_convert(None), t.tz_localize(None))))
        t = np.asarray(t)
        if t.ndim != 1 or t.dtype.kind not in "mMOU":
            return None
        if t.dtype.kind in "mM":
            return _from_numpy(t)
    if not len(t) or isinstance(t[0], float) or _one_time(t[0])[0] == NUMBERS:
        return None
    kinds, instants, local = zip(*map(_one_time, t))
    for row, kind in enumerate(kinds):
        if kind != kinds[0]:
            raise ModelError(f"t begins with {kinds[0]}, but t[{row}] is {list(t)[row]!r}")
    return Times(kinds[0], _coarse(np.array(instants)), _coarse(np.array(local)))


def _parse_unit(unit: Any) -> tuple[float, Any]:
    """A count, of a fixed duration or else of "M", calendar months."""
    if isinstance(unit, str) and (match := UNIT.fullmatch(unit)) and (count := float(match[1] or 1)):
        if match[2] in MONTHS:
            return count * MONTHS[match[2]], "M"
        if match[2] in FIXED_UNITS:
            return count, FIXED_UNITS[match[2]]
    kind, duration, _ = _one_time(unit)
    if kind == DURATIONS and duration > np.timedelta64(0, "s"):
        return 1.0, duration
    raise ModelError(
        'unit must be "ns", "us", "ms", "s", "min", "h", "D" or "W"; "M", "Q" or "Y" for calendar months, quarters '
        f'or years; a multiple of one, such as "365.25D"; or a positive timedelta. It is {unit!r}'
    )


def _whole_months(dates: np.ndarray, origin: np.ndarray) -> np.ndarray:
    """From the origin (1,) to dates that share its day and time of day, or that are all a month's last day."""
    both = np.concatenate([origin, dates])
    months, days = both.astype("M8[M]"), both.astype("M8[D]")
    day, time = days - months, both - days
    last_day = (months + np.timedelta64(1, "M")).astype("M8[D]") - months - np.timedelta64(1, "D")
    is_alike = (day == np.minimum(day[0], last_day)) | ((day == last_day) & (day[0] == last_day[0]))
    if not (is_whole := is_alike & (time == time[0])).all():
        raise ModelError(
            f"months and years have no fixed length, and {both[is_whole.argmin()]} is not a whole number of months "
            f'from the origin, {both[0]}. Use a fixed unit such as "D" or "365.25D"; or, for one sample in each '
            'month, t.to_period("M")'
        )
    return (months[1:] - months[0]).astype(float)


@dataclass(frozen=True)
class Clock:
    """A model's time is the number of `unit`s since the `origin`. The first times that it counts settle the rest."""

    unit: Any = None
    origin: Any = None
    kind: str | None = None
    zero: Times | None = None  # the origin, as one time

    def __post_init__(self) -> None:
        if self.unit is not None:
            _parse_unit(self.unit)

    def count(self, t: Any, times: Times | None) -> tuple[Any, Clock]:
        """t as numbers, given its `times`; and the clock for any later ones."""
        kind = times.kind if times else NUMBERS
        clock = self if self.kind else self._started(kind, times)
        if kind != clock.kind:
            raise ModelError(f"t holds {kind}, but the earlier times were {clock.kind}")
        if times is None or clock.zero is None:
            return t, clock
        if (is_missing := np.isnat(times.instants)).any():
            raise ModelError(f"t[{is_missing.argmax()}] is NaT, but every sample needs a time")
        count, length = _parse_unit(self.unit)
        if not isinstance(length, str):
            return (times.instants - clock.zero.instants) / length / count, clock  # exact until the division
        if kind == DURATIONS:
            raise ModelError('months and years have no fixed length: count durations in a unit such as "365.25D"')
        return _whole_months(times.local, clock.zero.local) / count, clock

    def _started(self, kind: str, times: Times | None) -> Clock:
        if times is not None and self.unit is None:
            raise ModelError(
                't holds dates or durations, so give unit=, the unit of time of the model\'s rates, such as unit="D"'
            )
        if self.origin is not None:
            zero = as_times([self.origin])
            if zero is None or zero.kind != kind or np.isnat(zero.instants[0]):
                raise ModelError(f"origin= is for dates, and must be like t, which holds {kind}; it is {self.origin!r}")
        elif times is None:
            zero = None
        elif kind == DURATIONS:
            zero = as_times([timedelta(0)])
        else:
            zero = Times(kind, times.instants[:1].copy(), times.local[:1].copy())
        return replace(self, kind=kind, zero=zero)
