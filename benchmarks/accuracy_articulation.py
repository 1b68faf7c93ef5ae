"""Score the default model's closures on real sentences, and its whole tract against VocalTractLab's true one."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import soundfile

from benchmarks import accuracy_sets as sets
from statespeech import speech
from statespeech.speech import Tier, Track
from statespeech.speech.articulation.articulators import INDEX, POSTURE
from statespeech.speech.hearing.inventory import STOPS, VOWELS
from statespeech.speech.models.ramsay import inputs
from statespeech.speech.tracking import read_out

#: The consonants of each place, and where it lies, as shares of the tract's length from the lips.
PLACES = {"Labial": ("P B M F V", 0.0, 0.07), "Alveolar": ("T D N S Z", 0.07, 0.23), "Velar": ("K G NG", 0.25, 0.52)}
CONSTRICTED = 0.5  # cm²

type Table = tuple[list[str], list[list[str]]]


class Sentence(NamedTuple):
    samples: np.ndarray
    rate: int
    phones: Tier | None


def unfiltered(sentence: Sentence) -> Track:
    """Each frame's target by the network alone, with no chain, dynamics or formants. It is lent the speaker's size."""
    model = speech.load_model()
    frames = model.front_end.live()(sentence.samples, sentence.rate)
    own = np.r_[frames.inputs[:1], frames.inputs[:-1]]  # a row holds the next frame's target
    mean, spread = own[:, inputs.TARGET], own[:, inputs.SPREAD]
    size = model.infer(model.front_end(sentence.samples, sentence.rate), model.method, 0).mean[:, INDEX["size"]]
    mean[:, INDEX["size"]], spread[:, INDEX["size"]] = size[: len(mean)], 0.02
    return read_out(model, mean, spread[:, None] ** 2 * np.eye(len(POSTURE)), frames, np.zeros(len(mean)))


def live(sentence: Sentence) -> Track:
    tracker = speech.LiveTracker(sentence.rate)
    return Track.join([tracker.feed(sentence.samples), tracker.finish()])


TRACKERS: dict[str, Callable[[Sentence], Track]] = {
    "Formants alone (`resonance`)": lambda s: speech.track(s.samples, s.rate, model="resonance"),
    "Phone network, no filter": unfiltered,
    "Live": live,
    "**Default**": lambda s: speech.track(s.samples, s.rate),
    "Default, given the phones": lambda s: speech.track(s.samples, s.rate, phones=s.phones),
}


def timit(data: Path, every: int = 1) -> list[Sentence]:
    files = sorted((data / "timit_sample").glob("*.flac"))[::every]
    return [Sentence(*soundfile.read(file), speech.read_textgrid(file.with_suffix(".TextGrid"))[0]) for file in files]


def degraded(sentences: Iterable[Sentence], condition: str) -> list[Sentence]:
    rng = np.random.default_rng(0)
    return [sets.degraded(sentence, condition, rng) for sentence in sentences]  # type: ignore[arg-type, misc]


def place_scores(tracks: Iterable[Track], sentences: Iterable[Sentence]) -> dict[str, float]:
    """The shares of speech that has a shape, and of each place's consonants that are narrowest there."""
    hits: dict[str, list[Any]] = {name: [] for name in ("Shaped", *PLACES)}
    for track, sentence in zip(tracks, sentences):
        from_lips = 1 - (np.arange(track.areas.shape[1]) + 0.5) / track.areas.shape[1]
        mouth = np.where(np.isfinite(track.areas) & (from_lips < 0.75), track.areas, np.inf)
        for start, end, label in sentence.phones.intervals if sentence.phones else ():
            hits["Shaped"] += list(np.isfinite(track.length[(start <= track.time) & (track.time < end)]))
            # A stop's interval ends with its release.
            areas = mouth[np.abs(track.time - start - (end - start) * (0.3 if label in STOPS else 0.5)).argmin()]
            for name, (labels, near, far) in PLACES.items():
                if label in labels.split():
                    hits[name].append(areas.min() < CONSTRICTED and near <= from_lips[areas.argmin()] <= far)
    return {name: float(np.mean(values)) for name, values in hits.items()}


def place_table(sentences: list[Sentence]) -> Table:
    rows = []
    for condition in sets.CONDITIONS:
        heard = degraded(sentences, condition)
        for name, tracker in TRACKERS.items():
            rows.append([condition, name, *(f"{x:.0%}" for x in place_scores(map(tracker, heard), heard).values())])
    return ["Condition", "Tracker", "Shaped", *PLACES], rows


def departures(track: Track, rows: np.ndarray) -> np.ndarray:
    """(N, 3): how far the areas' own resonances lie from the formants, where those are all heard to within 10%."""
    clear = rows & (track.formant_std[:, :3] < 0.1 * track.formants[:, :3]).all(axis=1)
    return np.abs(speech.tube.resonances(track.areas[clear], track.length[clear], 3)[0] / track.formants[clear, :3] - 1)


def vowel_cores(track: Track, phones: Tier) -> np.ndarray:
    """(T,) bool: the middle half of each vowel."""
    spans = np.array([one[:2] for one in phones.intervals if one.label.rstrip("012") in VOWELS])
    return (np.abs(track.time[:, None] - spans.mean(axis=1)) <= np.diff(spans)[:, 0] / 4).any(axis=1)


def shuffled(phones: Tier, rng: np.random.Generator) -> Tier:
    labels = rng.permutation([one.label for one in phones.intervals]).tolist()
    return phones._replace(intervals=[one._replace(label=label) for one, label in zip(phones.intervals, labels)])


def label_table(sentences: list[Sentence]) -> Table:
    rng, rows = np.random.default_rng(0), []
    choices = {"None": lambda phones: None, "Right": lambda phones: phones, "Shuffled": lambda p: shuffled(p, rng)}
    for name, choose in choices.items():
        found = []
        for samples, rate, phones in sentences:
            track = speech.track(samples, rate, phones=choose(phones))
            found.append(departures(track, vowel_cores(track, phones)))  # type: ignore[arg-type]
        apart = np.concatenate(found)
        rows.append([name, *(f"{x:.1%}" for x in np.median(apart, axis=0)), f"{np.mean(apart < 0.1):.1%}"])
    return ["Labels", "F1", "F2", "F3", "Within 10%"], rows


def children_table(data: Path, every: int = 5) -> Table:
    """No phones are marked, so speech is what lies within 0.1 s of a voiced frame on both sides."""
    found = []
    for file in sorted((data / "transcribed" / "children").rglob("*.opus"))[::every]:
        track = speech.track(file)
        before, after = (np.convolve(track.voiced, np.ones(11))[k : k + len(track)] > 0 for k in (0, 10))
        found.append((np.isfinite(track.length[before & after]), departures(track, track.voiced), track.length))
    shaped, apart, lengths = map(np.concatenate, zip(*found))
    row = [f"{shaped.mean():.0%}", *(f"{x:.1%}" for x in np.median(apart, axis=0)), f"{np.nanmedian(lengths):.1f} cm"]
    return ["Shaped", "F1", "F2", "F3", "Length"], [row]


def bridged(track: Track) -> Track:
    """With gaps filled by interpolation, so that every tracker is scored at the same moments."""

    def fill(values: np.ndarray) -> np.ndarray:
        columns = [np.interp(track.time, track.time[np.isfinite(x)], x[np.isfinite(x)]) for x in values[:, :32].T]
        return np.reshape(columns, (-1, len(track))).T

    filled = {name: fill(getattr(track, name)) for name in ("areas", "log_area_std", "articulation")}
    return replace(
        track, **filled, **{name: fill(getattr(track, name)[:, :3]) for name in ("resonances", "resonance_std")}
    )


def _shape_cells(tracks: list[Track], spoken: list[Any], chosen: np.ndarray) -> list[str]:
    def ours(name: str) -> np.ndarray:
        return np.concatenate([getattr(track, name)[one.middles] for track, one in zip(tracks, spoken)])[chosen]

    true_areas, true_hertz = (
        np.concatenate([getattr(one, name) for one in spoken])[chosen] for name in ("areas", "resonances")
    )
    true, found = (np.log(x) - np.log(x).mean(axis=1, keepdims=True) for x in (true_areas, ours("areas")))
    error = np.abs(ours("resonances") - true_hertz)
    return [
        f"{np.mean([np.corrcoef(pair)[0, 1] for pair in zip(true, found)]):.2f}",
        f"{np.mean(np.abs(true - found) <= 1.645 * ours('log_area_std')):.0%}",
        *(f"{x:.0f}" for x in error.mean(axis=0)),
        f"{np.mean(error <= 1.645 * ours('resonance_std')):.0%}",
    ]


def _correlations(tracks: list[Track], spoken: list[Any]) -> list[str]:
    inside = [slice(one.middles[0], one.middles[-1]) for one in spoken]
    found = []
    for name in spoken[0].articulators:
        ours = np.concatenate([track.articulators[name][rows] for track, rows in zip(tracks, inside)])
        true = np.concatenate([one.articulators[name][rows] for one, rows in zip(spoken, inside)])
        found.append(np.corrcoef(ours, true)[0, 1])
    return [f"{x:.2f}" for x in (*found, np.mean(found[:5]))]


def true_tract_tables(spoken: list[Any]) -> dict[str, Table]:
    """From the sentences of `benchmarks.vocaltractlab`."""
    from benchmarks.vocaltractlab import RATE, is_vowel

    vowels = np.array([is_vowel(interval.label) for one in spoken for interval in one.phones.intervals])
    shapes, movements = [], []
    for condition in sets.CONDITIONS:
        heard = degraded([Sentence(one.samples, RATE, one.phones) for one in spoken], condition)
        for name, tracker in TRACKERS.items():
            tracks = [bridged(tracker(sentence)) for sentence in heard]
            shapes.append([f"consonants, {condition}", name, *_shape_cells(tracks, spoken, ~vowels)])
            if condition == "clean":
                shapes.append(["vowels, clean", name, *_shape_cells(tracks, spoken, vowels)])
            if tracks[0].articulators:
                movements.append([condition, name, *_correlations(tracks, spoken)])
    header = ["Sounds", "Tracker", "Shape correlation", "Areas held", "R1", "R2", "R3", "Resonances held"]
    names = [name.replace("_", " ").capitalize() for name in spoken[0].articulators]
    return {
        "true_shapes": (header, sorted(shapes, key=lambda row: row[0])),
        "true_movements": (["Condition", "Tracker", *names, "Lips and tongue"], movements),
    }


def tables(data: Path) -> dict[str, Table]:
    from benchmarks import vocaltractlab

    sentences = timit(data)
    real = {"places": place_table(sentences), "labels": label_table(sentences), "children": children_table(data)}
    return real | true_tract_tables(vocaltractlab.sentences())
