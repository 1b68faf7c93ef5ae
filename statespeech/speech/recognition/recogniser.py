"""Recognise by the likelihood that the filter gives each label's model; and the files that hold the models."""

from collections.abc import Mapping
from dataclasses import dataclass
from os import PathLike
from typing import NamedTuple

import numpy as np

from statespeech.archives import read_arrays, require_version
from statespeech.speech.io.audio import Audio, Recording
from statespeech.speech.models.files import FORMAT_VERSION, save_model
from statespeech.speech.recognition.utterance import Utterance, hear
from statespeech.speech.recognition.word import TARGETS, Word

KIND = "recogniser"
TEMPERATURE = 1.5  # real speech has heavier tails than the models, whose plain odds are too sure
SHAPES = {"onset": (3,), "targets": (TARGETS, 3), "spread": (3,), "usual": (2,), "scatter": (5, 5)}


class Heard(NamedTuple):
    """The likeliest label, and the probabilities if all the labels were equally likely beforehand."""

    label: str
    probability: float
    probabilities: dict[str, float]
    log_likelihoods: dict[str, float]


@dataclass(frozen=True, eq=False, repr=False)
class Recogniser:
    """What `learn` gives: one model for each label."""

    words: Mapping[str, Word]

    def __repr__(self) -> str:
        return f"Recogniser({', '.join(self.words)})"

    def recognise(
        self,
        audio: Audio | Recording | Utterance,
        sample_rate: float | None = None,
        *,
        channel: int | str | None = None,
    ) -> Heard:
        """Which of the labels a recording holds. The arguments are those of `track`."""
        utterance = hear(audio, sample_rate, channel=channel)
        scores = {label: word.filter(utterance).log_likelihood for label, word in self.words.items()}
        tempered = np.array(list(scores.values())) / TEMPERATURE
        probabilities = dict(zip(scores, np.exp(tempered - np.logaddexp.reduce(tempered)).tolist()))
        best = max(scores, key=scores.__getitem__)
        return Heard(best, probabilities[best], probabilities, scores)

    def save(self, path: str | PathLike[str]) -> None:
        """Write a NumPy .npz archive, with no pickles, at exactly this path."""
        arrays = {name: np.array([getattr(word, name) for word in self.words.values()]) for name in SHAPES}
        save_model(path, KIND, arrays | {"labels": np.array(list(self.words))})

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Recogniser:
        """The recogniser that `save` or `statespeech learn` wrote."""
        try:
            archive = read_arrays(path)
            if (kind := str(archive["kind"])) != KIND:
                raise ValueError(f"it holds a {kind!r} model, not one from `learn`")
            require_version(archive, FORMAT_VERSION)
            labels, arrays = archive["labels"].tolist(), [archive[name].astype(float) for name in SHAPES]
            for (name, shape), values in zip(SHAPES.items(), arrays):
                if values.shape != (len(labels), *shape) or not (values.size and np.isfinite(values).all()):
                    raise ValueError(f"its {name} array is damaged")
        except (KeyError, TypeError, ValueError) as error:
            raise ValueError(f"{path} cannot be read as a recogniser: {error}.") from None
        return cls(dict(zip(labels, map(Word, *arrays))))
