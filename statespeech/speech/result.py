"""What `track` returns."""

from collections.abc import Iterable
from dataclasses import dataclass, fields
from statistics import NormalDist
from typing import Any

import numpy as np


@dataclass(frozen=True, repr=False)
class Track:
    """The vocal tract in each frame of a recording. Every measurement is NaN where `voiced` is false."""

    time: np.ndarray  #: (T,) frame centres, in seconds from the start of the recording
    voiced: np.ndarray  #: (T,) bool
    formants: np.ndarray  #: (T, 4) in Hz
    formant_std: np.ndarray  #: (T, 4) posterior standard deviations in Hz
    areas: np.ndarray  #: (T, S) in cm², equal sections, glottis first
    log_area_std: np.ndarray  #: (T, S) posterior standard deviations of the areas' natural logarithms
    length: np.ndarray  #: (T,) in cm
    length_std: np.ndarray  #: (T,) in cm
    clipped: np.ndarray  #: (T,) bool: voiced frames that overloaded the recorder, and so have wider deviations
    parameters: Any = None  #: (T, p) in the units that `train_model` was given; no columns for a shipped model
    parameter_std: Any = None  #: (T, p)

    def __post_init__(self) -> None:
        if self.parameters is None:
            vars(self).update(parameters=np.empty((len(self), 0)), parameter_std=np.empty((len(self), 0)))

    def __len__(self) -> int:
        return len(self.time)

    def __repr__(self) -> str:
        text = f"Track({len(self)} frames, {self.voiced.sum()} voiced"
        if self.clipped.any():
            text += f", {self.clipped.sum()} clipped"
        if np.isfinite(self.formants).any():
            formants = "/".join(f"{hertz:.0f}" for hertz in np.nanmedian(self.formants[:, :3], axis=0))
            text += f", median F1-F3 {formants} Hz"
        if np.isfinite(self.length).any():
            text += f", length {np.nanmedian(self.length):.1f} cm"
        return text + ")"

    def between(self, start: float, end: float) -> Track:
        """The frames from one time to another, in seconds."""
        rows = slice(np.searchsorted(self.time, start), np.searchsorted(self.time, end, side="right"))
        return Track(*(getattr(self, field.name)[rows] for field in fields(self)))

    def formant_interval(self, probability: float = 0.9) -> tuple[np.ndarray, np.ndarray]:
        """The lower and upper ends (T, 4) of each formant's central interval, in Hz."""
        half = _quantile(probability) * self.formant_std
        return np.maximum(self.formants - half, 0), self.formants + half

    def area_interval(self, probability: float = 0.9) -> tuple[np.ndarray, np.ndarray]:
        """The lower and upper ends (T, S) of each area's central interval, in cm²."""
        factor = np.exp(_quantile(probability) * self.log_area_std)
        return self.areas / factor, self.areas * factor

    def columns(self) -> dict[str, np.ndarray]:
        """The frame table, as one array (T,) per column."""
        return {
            "time": self.time,
            "voiced": self.voiced,
            **numbered("F{}", self.formants),
            **numbered("F{}_sd", self.formant_std),
            "length_cm": self.length,
            **numbered("area_{:02}", self.areas),
            "length_sd": self.length_std,
            **numbered("log_sd_{:02}", self.log_area_std),
            **numbered("parameter_{}", self.parameters),
            **numbered("parameter_{}_sd", self.parameter_std),
        }

    def to_dataframe(self) -> Any:
        """The frame table as a pandas DataFrame."""
        import pandas

        return pandas.DataFrame(self.columns())

    @staticmethod
    def join(pieces: Iterable[Track]) -> Track:
        """Successive tracks as one."""
        tracks = list(pieces)
        if len(tracks) == 1:
            return tracks[0]
        # Each field's pieces are let go once joined, so that a long track is never held twice.
        columns = list(zip(*(vars(track).values() for track in tracks)))
        del tracks
        return Track(*(np.concatenate(columns.pop(0)) for _ in fields(Track)))


def numbered(name: str, table: np.ndarray) -> dict[str, np.ndarray]:
    """The columns of a table (T, k), with their numbers from 1 put into the name."""
    return {name.format(k): column for k, column in enumerate(table.T, 1)}


def _quantile(probability: float) -> float:
    if not 0 < probability < 1:
        raise ValueError(f"An interval's probability must lie between 0 and 1, got {probability}.")
    return NormalDist().inv_cdf(0.5 + probability / 2)
