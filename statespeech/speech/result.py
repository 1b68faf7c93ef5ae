"""What `track` returns."""

from collections.abc import Iterable
from dataclasses import dataclass, fields
from statistics import NormalDist
from typing import Any

import numpy as np

from statespeech.speech.articulation.articulators import ARTICULATORS


@dataclass(frozen=True, repr=False)
class Track:
    """The vocal tract in each frame of a recording.

    The formants are NaN where `voiced` is false. The rest is NaN in pauses and noise, or, under a model that has no
    articulators, wherever the formants are.
    """

    time: np.ndarray  #: (T,) frame centres, in seconds from the start of the recording
    voiced: np.ndarray  #: (T,) bool
    formants: np.ndarray  #: (T, 4) in Hz: the peaks that are heard
    formant_std: np.ndarray  #: (T, 4) posterior standard deviations in Hz
    areas: np.ndarray  #: (T, S) in cm², equal sections, glottis first
    log_area_std: np.ndarray  #: (T, S) posterior standard deviations of the areas' natural logarithms
    length: np.ndarray  #: (T,) in cm
    length_std: np.ndarray  #: (T,) in cm
    clipped: np.ndarray  #: (T,) bool: voiced frames that overloaded the recorder, and so have wider deviations
    parameters: Any = None  #: (T, p) in the units that `train_model` was given; no columns for a shipped model
    parameter_std: Any = None  #: (T, p)
    resonances: Any = None  #: (T, 4) in Hz: those of the tube, heard or not. With no articulators, the formants.
    resonance_std: Any = None  #: (T, 4) in Hz
    articulation: Any = None  #: (T, 10): `articulators` as a table; no columns if the model has none
    articulation_std: Any = None  #: (T, 10)

    def __post_init__(self) -> None:
        if self.resonances is None:
            vars(self).update(resonances=self.formants, resonance_std=self.formant_std)
        for name in "parameters", "parameter_std", "articulation", "articulation_std":
            if getattr(self, name) is None:
                vars(self)[name] = np.empty((len(self), 0))

    @property
    def articulators(self) -> dict[str, np.ndarray]:
        """Each articulator's position (T,), by name."""
        return dict(zip(ARTICULATORS, self.articulation.T))

    @property
    def articulator_std(self) -> dict[str, np.ndarray]:
        """The posterior standard deviation (T,) of each."""
        return dict(zip(ARTICULATORS, self.articulation_std.T))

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
            **self._articulation_columns(),
            **numbered("parameter_{}", self.parameters),
            **numbered("parameter_{}_sd", self.parameter_std),
        }

    def _articulation_columns(self) -> dict[str, np.ndarray]:
        if not self.articulators:
            return {}
        return {
            **numbered("R{}", self.resonances),
            **numbered("R{}_sd", self.resonance_std),
            **self.articulators,
            **{f"{name}_sd": values for name, values in self.articulator_std.items()},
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
