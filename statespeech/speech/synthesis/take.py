"""One performance of a score."""

from dataclasses import dataclass
from os import PathLike, fspath

import numpy as np
import soundfile

from statespeech.speech.acoustics.source_filter import RATE
from statespeech.speech.io.atomic import replacing
from statespeech.speech.io.textgrids import Interval, write_textgrid
from statespeech.speech.result import numbered


@dataclass(frozen=True, eq=False, repr=False)
class Take:
    """What the tract did every 10 ms, and how that sounds."""

    time: np.ndarray  #: (T,) in seconds
    voiced: np.ndarray  #: (T,) bool; the tract goes on moving through pauses
    formants: np.ndarray  #: (T, 4) in Hz
    pitch: np.ndarray  #: (T,) in Hz
    areas: np.ndarray  #: (T, S) in cm², equal sections, glottis first
    length: np.ndarray  #: (T,) in cm
    samples: np.ndarray  #: (n,) at `rate`
    intervals: tuple[Interval, ...] = ()  #: the score's gestures, without its pauses
    rate: int = RATE

    def __repr__(self) -> str:
        return f"Take({len(self.samples) / self.rate:.2f} s, length {np.median(self.length):.1f} cm)"

    def columns(self) -> dict[str, np.ndarray]:
        """The trajectories, as one array (T,) per column."""
        return {
            "time": self.time,
            "voiced": self.voiced,
            **numbered("F{}", self.formants),
            "pitch": self.pitch,
            "length_cm": self.length,
            **numbered("area_{:02}", self.areas),
        }

    def write_wav(self, path: str | PathLike[str]) -> None:
        """Write the sound alone, in 16 bits."""
        with replacing(path) as partial:
            soundfile.write(partial, self.samples, RATE, "PCM_16", format="WAV")

    def save(self, stem: str | PathLike[str]) -> None:
        """Write the sound to STEM.wav, the trajectories to STEM.csv, and any gestures to STEM.TextGrid."""
        stem = fspath(stem)
        columns = self.columns()
        self.write_wav(stem + ".wav")
        with replacing(stem + ".csv") as partial:
            np.savetxt(partial, np.c_[*columns.values()], "%.5g", ",", header=",".join(columns), comments="")
        if self.intervals:
            write_textgrid({"phones": self.intervals}, len(self.samples) / self.rate, stem + ".TextGrid")
