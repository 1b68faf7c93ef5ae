"""The rows of the page's tables, each for one set of sentences."""

from itertools import groupby

import numpy as np

from benchmarks.edits import edit_distance
from benchmarks.phones import sets
from statespeech import speech
from statespeech.speech.hearing.ear import load_ear
from statespeech.speech.hearing.inventory import PHONES, STAGES
from statespeech.speech.recognition import decode
from statespeech.speech.text import read_words


def aligned(sentence: sets.Sentence, text: str) -> speech.Alignment | None:
    try:
        return speech.align(sentence.recording, text=text)
    except speech.TranscriptError:
        return None


def onsets(sentences: list[sets.Sentence]) -> list[str]:
    """The mean error, the share within 20 ms, and the share of the transcribers' phones that ours match."""
    errors = []
    for sentence in sentences:
        found = alignment.phones.intervals if (alignment := aligned(sentence, sentence.text)) else []
        errors += [1000 * abs(found[j].start - sentence.phones[i].start) for i, j in sets.shared(sentence, found)]
    share = len(errors) / sum(len(sentence.phones) for sentence in sentences)
    return [f"{np.mean(errors):.1f} ms", f"{np.mean(np.array(errors) <= 20):.0%}", f"{share:.0%}"]


def checks(sentences: list[sets.Sentence]) -> list[str]:
    """Right transcripts that are refused, and reported; wrong ones refused; wrong words reported, and doubted."""
    rng, counts = np.random.default_rng(1), []
    for sentence in sentences:
        right = aligned(sentence, sentence.text)
        other = aligned(sentence, rng.choice([one.text for one in sentences if one.text != sentence.text]))
        words, number = sets.with_wrong_word(sentence, sentences, rng)
        changed = aligned(sentence, " ".join(words))
        labels = [word.label for word in changed.words.intervals] if changed else []
        is_doubted = not changed or words[number] not in labels or changed.confidence[labels.index(words[number])] < 0.5
        counts.append(
            [
                not right,
                not right or bool(right.mismatches),
                not other,
                not changed or bool(changed.mismatches),
                is_doubted,
            ]
        )
    return [f"{share:.0%}" for share in np.mean(counts, axis=0)]


def phone_errors(sentences: list[sets.Sentence]) -> list[str]:
    """By `decode`, and by each frame's likeliest phone. Without marked phones, the truth is the dictionary's."""
    edits, count = np.zeros(2), 0
    for sentence in sentences:
        spelled = [phone for word in read_words(sentence.text) for phone in word.pronunciations[0]]
        said = sets.plain([phone.label for phone in sentence.phones] or spelled)
        logs = np.concatenate([logs for logs, _ in load_ear().listen(sentence.recording)])
        likeliest = np.exp(logs).reshape(len(logs), -1, STAGES).sum(axis=2).argmax(axis=1)
        unchained = [PHONES[number] for number, _ in groupby(likeliest) if number]
        edits += [edit_distance(said, heard) for heard in (decode(sentence.recording).labels, unchained)]
        count += len(said)
    return [f"{share:.1%}" for share in edits / count]


def reliability(sentences: list[sets.Sentence]) -> list[list[str]]:
    """For ranges of the decoded phones' probabilities: their number, their mean, and the share that were right."""
    stated, is_right = [], []
    for sentence in sentences:
        decoding = decode(sentence.recording)
        matched = {j for _, j in sets.shared(sentence, list(decoding.intervals))}
        stated += decoding.probabilities
        is_right += [j in matched for j in range(len(decoding.intervals))]
    ranges = np.digitize(stated, edges := [0.25, 0.5, 0.75, 0.9])
    return [
        [
            f"{low}-{high}",
            f"{(ranges == k).sum()}",
            *(f"{np.mean(x, where=ranges == k):.2f}" for x in (stated, is_right)),
        ]
        for k, (low, high) in enumerate(zip([0, *edges], [*edges, 1]))
    ]
