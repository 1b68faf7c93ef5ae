import pytest

from statespeech.corpus.alignment.transcripts import has_phones, read_text, utterance_speakers
from statespeech.speech import Interval, Selection, TextGrid, Tier


def grid(*tiers):
    return TextGrid(
        Tier(number, name, [Interval(k, k + 1, label) for k, label in enumerate(labels)])
        for number, (name, *labels) in enumerate(tiers, 1)
    )


@pytest.mark.parametrize(
    ("tiers", "expected"),
    [
        ([("Ana", "hello"), ("Ben - words", "hi"), ("notes", "a door"), ("Cy",)], ["Ana", "Ben"]),
        ([("Ana", "hello")], ["Ana"]),
        ([("word", "hello", "you"), ("phrase", "hello you")], [""]),
        ([("sentence", "hello"), ("translation", "bonjour")], [""]),
        ([("Utterances", "hello")], [""]),
        ([("text", "hello"), ("text", "hi")], ["text (1)", "text (2)"]),
    ],
)
def test_each_tier_of_utterances_is_a_speaker_with_a_name_of_their_own(tiers, expected):
    assert [speaker.name for speaker in utterance_speakers(grid(*tiers))] == expected


@pytest.mark.parametrize(
    ("tiers", "selection", "expected"),
    [
        ([("words", "why"), ("phones", "W", "AY1")], Selection(), True),
        ([("vowels", "aɪ", "ɚ")], Selection(), True),
        ([("words", "why"), ("mine", "aɪ")], Selection(tiers="mine"), True),
        ([("words", "why"), ("phones",)], Selection(), False),
        ([("segments", "why were you away")], Selection(), False),
        ([("items", "heed", "hid")], Selection(), False),
        ([("Ana", "why were you away"), ("Ben", "mm")], Selection(), False),
    ],
)
def test_phones_are_told_from_a_transcript_by_names_and_labels(tiers, selection, expected):
    assert has_phones(grid(*tiers), selection) == expected


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("why".encode("utf-16"), "not in UTF-8"),
        ("why".encode("utf-16-le"), "not in UTF-8"),
        ("it’s".encode("cp1252"), "not in UTF-8"),
        (b"0 46797 Why were you away", "line 1 has times"),
        (b"0.000000\t1.250000\twhy", "line 1 has times"),
        (b"1\n00:00:01,000 --> 00:00:02,000\nWhy", "line 2 has times"),
    ],
)
def test_a_file_that_would_be_misread_is_refused(content, message, tmp_path):
    (tmp_path / "a.txt").write_bytes(content)
    with pytest.raises(ValueError, match=message):
        read_text(tmp_path / "a.txt")
