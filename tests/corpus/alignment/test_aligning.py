import shutil
from pathlib import Path

import pandas
import parselmouth
import pytest
import soundfile

from statespeech import corpus, speech
from statespeech.cli import main
from statespeech.speech import Interval
from tests.speech.sounds import SAMPLE

SENTENCE = "Why were you away a year, Roy?"
WORDS = ["Why", "were", "you", "away", "a", "year", "Roy"]
OTHER = "Six thick thistle sticks stuck in the fish shop's kitchen sink."
LENGTH = soundfile.info(SAMPLE).duration


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def add(name, text=SENTENCE):
    """A copy of the sample, with this transcript beside it."""
    path = Path("corpus", name)
    path.parent.mkdir(parents=True, exist_ok=True)
    shutil.copy(SAMPLE, path.with_suffix(".wav"))
    if path.suffix == ".TextGrid":
        speech.write_textgrid({"Ana": [Interval(0, LENGTH, text)]}, LENGTH, path)
    elif path.suffix != ".wav":
        path.write_text(text, encoding="utf-8")
    return path


def labels(path):
    return {tier.name: [one.label for one in tier.intervals] for tier in speech.read_textgrid(path)}


def table(name, folder="out"):
    return pandas.read_csv(Path(folder, name))


def test_every_kind_of_transcript_gives_a_textgrid_that_praat_opens(capsys):
    for name in "one/a.txt", "two/a.lab", "b.TextGrid", "c.wav":
        add(name)
    assert main(["align", "corpus", "--out", "out", "--workers", "2", "--quiet"]) == 0
    assert labels("out/one/a.TextGrid")["words"] == labels("out/two/a.TextGrid")["words"] == WORDS
    assert labels("out/b.TextGrid")["Ana - phones"][:2] == ["W", "AY1"]
    assert parselmouth.praat.call(parselmouth.read("out/b.TextGrid"), "Get tier name", 1) == "Ana - words"
    words = table("aligned_words.csv")
    assert list(words.word) == 3 * WORDS
    assert list(words.start[:7]) == [one.start for one in speech.read_textgrid("out/b.TextGrid")[0].intervals]
    assert words.confidence.between(0, 1).all()
    summary = capsys.readouterr().err
    assert "Aligned 3 of 3" in summary and "same name for c.wav" in summary


def test_a_transcript_that_does_not_match_fails_alone(capsys):
    add("a.txt", OTHER)
    add("b.txt")
    add("c.txt", "Почему")
    add("d.txt", " ... ")
    assert main(["align", "corpus", "--out", "out", "--quiet"]) == 1
    assert [path.name for path in Path("out").glob("*.TextGrid")] == ["b.TextGrid"]
    assert list(table("mismatches.csv").file) == ["a.wav", "c.wav", "d.wav"]
    summary = capsys.readouterr().err
    assert "Cannot align a.wav" in summary and "English alphabet" in summary and "has no words" in summary


def test_the_list_of_unknown_words_serves_as_a_dictionary():
    add("a.txt", SENTENCE.replace("Roy", "Roiy"))
    add("b.txt")
    corpus.align("corpus", "out")
    assert list(table("aligned_words.csv").guessed) == [0] * 6 + [1] + [0] * 7
    unknown = Path("out/unknown_words.txt")
    word, phones, _ = unknown.read_text().split("\t")
    assert word == "roiy"
    with pytest.raises(ValueError, match="under another name"):
        corpus.align("corpus", "out", dictionary=unknown)
    Path("mine.txt").write_text(unknown.read_text().replace(phones, "R OY2"))
    assert "has changed for a.wav." in corpus.align("corpus", "out", dictionary="mine.txt").notes[0]
    Path("out/a.TextGrid").unlink()
    corpus.align("corpus", "out", dictionary="mine.txt")
    assert labels("out/a.TextGrid")["phones"][-2:] == ["R", "OY2"]


@pytest.mark.parametrize(
    ("transcript", "out", "written"),
    [("a.txt", "out", "a.TextGrid"), ("a.txt", "corpus", "a.TextGrid"), ("a.TextGrid", "corpus", "a.aligned.TextGrid")],
)
def test_corrections_survive_and_are_what_is_measured(transcript, out, written):
    before = add(transcript).read_bytes()
    assert main(["align", "corpus", "--out", out]) == 0
    path = Path(out, written)
    path.write_text(corrected := path.read_text().replace('"AY1"', '"AA1"'))
    assert corpus.align("corpus", out).resumed == 1
    report = corpus.measure("corpus", out, corpus.Settings(align=True, selection=speech.Selection(vowels=True)))
    assert (report.tokens[0]["word"], report.tokens[0]["label"]) == ("Why", "AA1")
    assert not report.failures and not any("no recording" in note for note in report.notes)
    assert path.read_text() == corrected and Path("corpus", transcript).read_bytes() == before
    assert len(pandas.read_csv(Path(out, "aligned_words.csv"))) == len(WORDS)


def test_tracking_aligns_only_what_lacks_phones_and_measures_as_if_the_textgrid_were_given():
    add("a.txt")
    add("b.txt")
    add("c.TextGrid", OTHER)
    shutil.copy(SAMPLE.with_suffix(".TextGrid"), "corpus/b.TextGrid")
    assert main(["track", "corpus", "--out", "out", "--align", "--vowels", "--quiet"]) == 1
    assert [path.name for path in Path("out").glob("*.TextGrid")] == ["a.TextGrid"]
    tokens = table("tokens.csv")
    assert set(tokens.file) == {"a.wav", "b.wav"} and Path("out/c.csv").exists()
    assert main(["track", "corpus/a.wav", "out/a.TextGrid", "--out", "given", "--vowels"]) == 0
    given = table("tokens.csv", "given")
    assert given.F2_50.equals(tokens.F2_50[tokens.file == "a.wav"])


def test_the_textgrid_of_another_sound_of_the_same_name_is_neither_replaced_nor_used():
    add("a.txt")
    corpus.align("corpus", "out")
    samples, rate = soundfile.read(SAMPLE)
    soundfile.write("corpus/a.wav", samples[800:], rate)
    assert "aligned to another sound" in corpus.align("corpus", "out").failures["a.wav"]


def test_a_spreadsheet_keeps_names_as_text():
    add("=a.txt")
    corpus.align("corpus", "out")
    assert set(table("aligned_words.csv").file) == {"'=a.wav"}


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["align", "corpus/b.wav"], "nothing to align"),
        (["align", "corpus", "--dictionary", "absent.dict"], "no dictionary file"),
        (["align", "corpus", "--dictionary", "corpus/a.txt"], "line 1"),
        (["track", "corpus", "--dictionary", "corpus/a.txt"], "add --align"),
    ],
)
def test_a_mistake_stops_the_run_before_it_starts(arguments, cause, capsys):
    add("a.txt")
    add("b.wav")
    assert main([*arguments, "--out", "out"]) == 2
    assert cause in capsys.readouterr().err
