"""Learn each label's targets, variability and timing from examples.

The model is linear, so its targets follow by least squares and its variability from what they leave over. Each word's
variability is drawn toward that of all the words, and that toward typical values, so a few examples are enough.
"""

from collections import defaultdict
from collections.abc import Iterable
from os import PathLike
from pathlib import Path
from unicodedata import normalize

import numpy as np

from statespeech.speech.io.audio import Audio, AudioError, Recording
from statespeech.speech.io.csv_reader import read_csv
from statespeech.speech.measurement.labels import composed
from statespeech.speech.recognition.recogniser import Recogniser
from statespeech.speech.recognition.utterance import Utterance, hear
from statespeech.speech.recognition.word import Word, response

TYPICAL_SCATTER = np.diag(np.array([0.06, 0.05, 0.04, 0.1, 0.2]) ** 2)
TYPICAL_WANDER = np.array([0.05, 0.04, 0.03]) ** 2
# How many examples the typical values are worth, and how many the variability of all the words is worth.
TYPICAL_WEIGHT, SCATTER_WEIGHT, WANDER_WEIGHT = 3, 40, 20
WANDER_SHOWN = 0.5  # the share of the wander's variance that is left once an utterance's offset has absorbed the rest
SMOOTHNESS = 0.03  # the cost of a step between targets; without it the last one, which acts briefly, is wild
TYPICAL_PITCH = 160.0  # Hz


def learn(
    examples: Iterable[tuple[Audio | Recording | Utterance, str]], *, channel: int | str | None = None
) -> Recogniser:
    """Learn one SDE for each label from (recording, label) pairs. Each recording holds one vowel or word.

    Raises:
        AudioError: naming every recording that cannot be used.
    """
    utterances, faults = defaultdict(list), []
    for audio, label in examples:
        try:
            utterances[composed(str(label))].append(hear(audio, channel=channel))
        except AudioError as error:
            faults.append(str(error))
    if faults:
        raise AudioError("\n".join(faults))
    if len(utterances) < 2:
        raise ValueError(f"Learning needs examples of at least two labels, and has {len(utterances)}.")
    labels = sorted(utterances)
    paths, usual, scatters, wanders = zip(*(_moments(utterances[label]) for label in labels))
    freedom = [len(utterances[label]) - 1 for label in labels]
    scatters = _shrunk(scatters, freedom, TYPICAL_SCATTER, SCATTER_WEIGHT)
    spreads = np.sqrt(np.divide(_shrunk(wanders, freedom, TYPICAL_WANDER, WANDER_WEIGHT), WANDER_SHOWN))
    steps = np.diff(np.eye(response().shape[1]), axis=0)
    aims = np.linalg.solve(response().T @ response() + SMOOTHNESS**2 * steps.T @ steps, response().T) @ np.array(paths)
    return Recogniser(dict(zip(labels, map(Word, aims[:, 0], aims[:, 1:], spreads, usual, scatters))))


def read_labels(path: str | PathLike[str]) -> list[tuple[Path, str]]:
    """(file, label) pairs from a CSV file with those columns.

    A file is sought from the table's folder, and then from the current one.
    """
    examples = []
    for row in read_csv(path, ("file", "label")):
        name, label = row.text("file"), row.text("label")
        if not (name and label):
            raise ValueError(f"{row.place}: the {'label' if name else 'file'} is missing.")
        # The table may have been written on another system, with its own slashes and its own form of accented letters.
        spellings = [name, *(normalize(form, name.replace("\\", "/")) for form in ("NFC", "NFD"))]
        places = [folder / spelling for folder in (Path(path).parent, Path()) for spelling in spellings]
        if (file := next(filter(Path.is_file, places), None)) is None:
            raise ValueError(f"{row.place}: there is no file {places[0]}.")
        examples.append((file, label))
    return examples


def _moments(utterances: list[Utterance]) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The mean path, the mean pitch and duration, and the sums of squares of the offsets and of the wander."""
    formants, _, pitch, duration = map(np.array, zip(*utterances))
    pitch[np.isnan(pitch)] = np.nanmean(pitch) if np.isfinite(pitch).any() else np.log(TYPICAL_PITCH)
    path, statics = formants.mean(axis=0), np.c_[pitch, duration]
    offsets = np.c_[(formants - path).mean(axis=1), statics - statics.mean(axis=0)]
    return path, statics.mean(axis=0), offsets.T @ offsets, (formants - path).var(axis=1).sum(axis=0)


def _shrunk(
    sums: tuple[np.ndarray, ...], freedom: list[int], typical: np.ndarray, weight: int
) -> tuple[np.ndarray, ...]:
    pooled = (sum(sums) + TYPICAL_WEIGHT * typical) / (sum(freedom) + TYPICAL_WEIGHT)
    return tuple((own + weight * pooled) / (count + weight) for own, count in zip(sums, freedom))
