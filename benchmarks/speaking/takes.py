"""Synthesised takes, as judged by Praat, by the tracker and by the decoder."""

from pathlib import Path

import numpy as np
import parselmouth

from benchmarks.edits import edit_distance
from statespeech.speech import Interval, read_textgrid, track
from statespeech.speech.recognition import decode
from statespeech.speech.synthesis import ENGLISH, Gesture, Speaker, Take, produce, synthesise
from statespeech.speech.synthesis.targets import GLIDES, english_name

SAMPLE = Path(__file__).resolve().parents[2] / "docs" / "sample" / "roy.wav"
LENGTHS = (17.5, 15.0, 13.0)
VOWELS = [label for label in ENGLISH if label not in GLIDES]


def random_takes(length: float, count: int, seed: int) -> list[Take]:
    """Six syllables each: a vowel of 120 to 300 ms, which three times in four follows a glide of 70 to 120 ms."""
    rng, takes = np.random.default_rng(seed), []
    for k in range(count):
        score = []
        for vowel in rng.choice(VOWELS, 6, replace=False):
            score += [Gesture(str(rng.choice(GLIDES)), rng.uniform(0.07, 0.12))] * (rng.random() < 0.75)
            score.append(Gesture(str(vowel), rng.uniform(0.12, 0.3)))
        takes.append(Speaker(length).say(score, (seed, k)))
    return takes


def decoding_errors(samples: np.ndarray | Path, rate: int | None, said: list[Interval]) -> tuple[int, np.ndarray]:
    """The edits that turn the decoded labels into the true ones, and each aligned boundary's error in ms."""
    labels = [english_name(each.label) for each in said]
    aligned = decode(samples, rate, sequence=labels).intervals
    misses = np.abs([found.start - true.start for found, true in zip(aligned, said, strict=True)])[1:]
    phones = ["AH" if label == "AX" else label for label in labels]
    return edit_distance(phones, decode(samples, rate).labels), 1000 * misses


def _by_praat(speaker: Speaker) -> str:
    errors = []
    for label in (label for label in VOWELS if len(ENGLISH[label]) == 1):
        for take in synthesise(f"{label}:0.4", 5, speaker, seed=0):
            found = parselmouth.Sound(take.samples, take.rate).to_formant_burg(maximum_formant=87_500 / speaker.length)
            hertz = np.median([[found.get_value_at_time(k, t) for k in (1, 2, 3)] for t in take.time[8:-8]], axis=0)
            errors.append(np.abs(hertz / speaker.formants(label)[0, :3] - 1))
    cells = [f"{mean:.1%} / {worst:.1%}" for mean, worst in zip(np.mean(errors, axis=0), np.max(errors, axis=0))]
    within = np.mean(np.less(errors, 0.05))
    return f"| {speaker.length} cm, {speaker.usual_pitch:.0f} Hz | {' | '.join(cells)} | {within:.0%} |"


def _by_tracker(takes: list[Take]) -> str:
    errors, inside = [], []
    for take in takes:
        tracked = track(take.samples, take.rate)
        truth, (low, high) = take.formants[:-1], tracked.formant_interval(0.9)
        errors.append(np.abs(tracked.formants - truth)[tracked.voiced, :3])
        inside.append(((low < truth) & (truth < high))[tracked.voiced, :3])
    cells = [f"{e:.0f} Hz, {i:.0%}" for e, i in zip(np.vstack(errors).mean(axis=0), np.vstack(inside).mean(axis=0))]
    return f"| {takes[0].length[0]} cm | {' | '.join(cells)} |"


def _by_decoder(name: str, cases: list[tuple]) -> str:
    edits, misses = zip(*(decoding_errors(*case) for case in cases))
    count, misses = sum(len(said) for *_, said in cases), np.concatenate(misses)
    return f"| {name} | {count} | {sum(edits) / count:.1%} | {misses.mean():.0f} ms | {np.mean(misses <= 20):.0%} |"


def _compensation(noise: float) -> str:
    takes = [produce("EH:0.6", shift=(1.2, 1, 1), noise=noise, seed=seed).take for seed in range(10)]
    change = np.log(np.mean([take.formants[-20:, 0] for take in takes]) / Speaker().formants("EH")[0, 0])
    return f"| {noise} | {-change / np.log(1.2):.0%} |"


def report() -> tuple[str, str]:
    """The sections on synthesis and on decoding."""
    takes = {length: random_takes(length, 15, seed=100 + k) for k, length in enumerate(LENGTHS)}
    speakers = [*map(Speaker, LENGTHS), *(Speaker(length, 120) for length in LENGTHS[1:])]
    said = read_textgrid(SAMPLE.with_suffix(".TextGrid"))[1].intervals
    cases = {f"Takes, {cm} cm": [(k.samples, k.rate, list(k.intervals)) for k in each] for cm, each in takes.items()}
    cases["docs/sample/roy.wav"] = [(SAMPLE, None, said)]
    lines = "\n".join
    synthesis = f"""## Synthesised vowels, measured by Praat

Five takes of each of the 11 steady vowels, with the usual variability. Praat's Burg tracker has a ceiling of 5,000 Hz
at 17.5 cm, scaled to the tract. The errors are each take's median against the target, as mean / worst.

| Speaker | F1 | F2 | F3 | Within 5% |
|---|---|---|---|---|
{lines(map(_by_praat, speakers))}

At a high pitch Praat's F1 is drawn toward a harmonic; the last two rows are the same tracts at a man's pitch.

## Synthesised speech, tracked

Fifteen random takes of six syllables for each length: the mean absolute error, and the share of frames whose true
formant lies in the 90% interval. The tracker was trained on sound from the same resonators, so this is the easy case.

| Tract | F1 | F2 | F3 |
|---|---|---|---|
{lines(map(_by_tracker, takes.values()))}

## Feedback

The share of a 20% rise in heard F1 that the speaker has undone in the last third of a 0.6 s `EH`, over ten takes.

| Noise on each log formant in each frame | Compensation |
|---|---|
{lines(map(_compensation, (0.01, 0.03, 0.1, 0.3)))}
"""
    decoding = f"""## Continuous speech

The same random takes, from their audio alone, among all 39 phones; the networks were trained on other takes. Label
errors are substitutions, insertions and deletions when decoding freely. Boundaries are from aligning the known labels.
Real speech is in [Alignment and phone recognition](phones.md).

| Speech | Labels | Label errors | Mean boundary error | Within 20 ms |
|---|---|---|---|---|
{lines(_by_decoder(*case) for case in cases.items())}

The last row is "Why were you away a year, Roy?" by a neural voice that owes nothing to our targets. Its reference
boundaries are model-labelled and approximate.

    said     {" ".join(english_name(each.label) for each in said)}
    decoded  {" ".join(decode(SAMPLE).labels)}
"""
    return synthesis, decoding
