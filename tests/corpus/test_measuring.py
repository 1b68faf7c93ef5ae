import os
import sys

import numpy as np
import pandas
import pytest
import soundfile
from distributed import LocalCluster

from statespeech import speech
from statespeech.corpus import Settings, job, measure, running
from statespeech.speech.io.atomic import replacing
from tests.speech.sounds import AH, EE, textgrid, vowel

GRID = textgrid([("words", [(0, 0.5, "hé")]), ("phones", [(0.1, 0.4, "@"), (0.4, 0.45, "=n"), (7, 8, "{")])])
FILES = ["Zoë B/take 1.WAV", "ann/take 1.wav", "ann/z.wav"]


@pytest.fixture
def corpus(tmp_path):
    for name, formants in zip(FILES, (AH, EE, AH)):
        path = tmp_path / "corpus" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        soundfile.write(path, vowel(formants), 16_000)
        path.with_suffix(".TextGrid").write_text(GRID, "utf-16")
    return tmp_path / "corpus"


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and job.RECORDS not in path.parts)
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def test_a_corpus_becomes_frame_tables_and_one_token_table(corpus, out):
    report = measure(corpus, out)
    assert set(contents(out)) == {"Zoë B/take 1.csv", "ann/take 1.csv", "ann/z.csv", "tokens.csv"}
    tokens = report.tokens
    assert report.statuses == {"ok": 6, "outside the audio": 3} and report.to_dataframe().shape[0] == 9
    expected = [("Zoë B", "hé", "@", "ok"), ("Zoë B", "hé", "=n", "ok"), ("Zoë B", "", "{", "outside the audio")]
    assert [(row["speaker"], row["word"], row["label"], row["status"]) for row in tokens[:3]] == expected
    assert [tokens[0]["F2_50"], tokens[3]["F2_50"], tokens[0]["pitch"]] == pytest.approx([AH[1], EE[1], 110], rel=0.1)
    frames = pandas.read_csv(out / "ann/take 1.csv")
    assert tokens[3]["F1_35"] == pytest.approx(np.interp(0.205, frames.time, frames.F1), abs=0.1)


def test_a_second_run_redoes_only_what_changed(corpus, out):
    measure(corpus, out)
    first = contents(out)
    assert measure(corpus, out).resumed == 3 and contents(out) == first

    before = (corpus / "ann/z.wav").stat()
    soundfile.write(corpus / "ann/z.wav", vowel(EE), 16_000)
    os.utime(corpus / "ann/z.wav", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert measure(corpus, out).resumed == 2 and contents(out)["ann/z.csv"] == first["ann/take 1.csv"]

    (corpus / "ann/z.TextGrid").write_text(GRID.replace("@", "V"), "utf-8")
    (out / "ann/take 1.csv").unlink()
    report = measure(corpus, out)
    assert (report.resumed, report.tokens[6]["label"]) == (1, "V")

    report = measure(corpus, out, Settings(selection=speech.Selection(labels=["=n", "x"])))
    assert (report.resumed, len(report.tokens), report.notes) == (0, 3, ["No token has the label 'x'."])


def test_the_summary_lists_the_unknown_labels_that_were_passed_over(corpus, out):
    for file in FILES[:2]:
        (corpus / file).with_suffix(".TextGrid").write_text(GRID.replace("=n", "я").replace("@", "Q"), "utf-8")
    for resumed in 0, 3:
        report = measure(corpus, out, Settings(selection=speech.Selection(vowels=True)))
        assert report.resumed == resumed and "and not measured: я (2). " in str(report)
        assert "some notations use them for consonants: Q." in str(report)


def test_an_interrupted_run_resumes_to_the_same_output(corpus, out, tmp_path, monkeypatch):
    def interrupt_after_one(records, **options):
        yield next(records)
        records.close()
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("statespeech.corpus.workers.tqdm", interrupt_after_one)
        measure(corpus, out, workers=1)
    assert measure(corpus, out).resumed >= 1
    measure(corpus, tmp_path / "whole")
    assert contents(out) == contents(tmp_path / "whole")


def test_each_bad_file_costs_only_itself_and_its_tokens_say_why(corpus, out):
    (corpus / "empty.wav").touch()
    (corpus / "cut.wav").write_bytes((corpus / "ann/z.wav").read_bytes()[:5000])
    soundfile.write(corpus / "nan.wav", np.r_[vowel(), np.nan], 16_000, "FLOAT")
    soundfile.write(corpus / "two.wav", np.c_[vowel(AH), vowel(EE, pitch=200)], 16_000)
    (corpus / "cut.TextGrid").write_text(GRID, "utf-8")
    (corpus / "ann/z.TextGrid").write_text(GRID[:400], "utf-8")
    report = measure(corpus, out)
    causes = {
        "ann/z.wav": "truncated",
        "cut.wav": "truncated",
        "empty.wav": "empty",
        "nan.wav": "NaN",
        "two.wav": "two",
    }
    assert report.failures.keys() == causes.keys()
    assert all(causes[file] in text for file, text in report.failures.items())
    assert set(contents(out)) == {"Zoë B/take 1.csv", "ann/take 1.csv", "ann/z.csv", "tokens.csv"}
    assert ["truncated" in row["status"] for row in report.tokens] == [False] * 6 + [True] * 3


def test_a_clipped_recording_is_measured_with_wider_bands_and_a_status(corpus, out):
    soundfile.write(corpus / "ann/z.wav", np.clip(8 * vowel(), -1, 1), 16_000)
    report = measure(corpus, out)
    clean, clipped = report.tokens[0], report.tokens[6]
    assert not report.failures and "ann/z.wav is clipped in" in report.notes[0]
    assert clipped["status"] == "clipped" and clipped["F2_50_sd"] > clean["F2_50_sd"]
    assert abs(clipped["F2_50"] - AH[1]) < 3 * clipped["F2_50_sd"]


@pytest.mark.skipif(sys.platform != "linux", reason="the fault reaches the workers by fork")
def test_a_dead_worker_costs_only_its_file(corpus, out, monkeypatch):
    real = running._write

    def die_while_writing(task, *more):
        if task.entry.file == FILES[1]:
            with replacing(task.output(".csv")) as partial:
                partial.write_text("half")
                os._exit(1)
        real(task, *more)

    monkeypatch.setattr(running, "_write", die_while_writing)
    report = measure(corpus, out, workers=2)
    assert list(report.failures) == [FILES[1]] and "worker died" in report.tokens[3]["status"]
    monkeypatch.undo()
    report = measure(corpus, out)
    assert (report.resumed, report.failures) == (2, {})
    assert set(contents(out)) == {"Zoë B/take 1.csv", "ann/take 1.csv", "ann/z.csv", "tokens.csv"}


def test_a_users_own_files_are_never_replaced(corpus):
    (corpus / "ann/z.csv").write_text("my notes")
    (corpus / "tokens.csv").write_text("my tokens")
    before = contents(corpus)
    with pytest.raises(ValueError, match=r"tokens\.csv was not written by statespeech"):
        measure(corpus, corpus)
    assert contents(corpus) == before
    del before["tokens.csv"]
    (corpus / "tokens.csv").unlink()
    for _ in range(2):
        assert list(measure(corpus, corpus).failures) == ["ann/z.wav"]
    assert before.items() <= contents(corpus).items()


def test_runs_into_one_folder_add_to_the_token_table_and_never_collide(corpus, out):
    measure(corpus / FILES[1], out)
    first = contents(out)["take 1.csv"]
    assert {row["file"] for row in measure(corpus / FILES[2], out).tokens} == {"take 1.wav", "z.wav"}
    report = measure(corpus / FILES[0], out)
    assert "holds the results of" in report.failures["take 1.WAV"] and contents(out)["take 1.csv"] == first
    assert sum(row["status"] == "ok" for row in report.tokens) == 4


def test_a_recording_too_short_for_the_span_to_draw_still_has_its_tokens(corpus, out):
    report = measure(corpus / FILES[2], out, Settings(html=True, span=(5, 6)))
    assert (report.statuses["ok"], report.failures, report.notes) == (2, {}, ["z.wav ends before the span to draw."])


def test_a_dask_cluster_writes_the_same_bytes(corpus, out, tmp_path):
    (corpus / "empty.wav").touch()
    local = measure(corpus, tmp_path / "local", Settings(praat=True))
    with LocalCluster(host="127.0.0.1", n_workers=1, threads_per_worker=2, dashboard_address=None) as cluster:
        remote = measure(corpus, out, Settings(praat=True), scheduler=cluster.scheduler_address)
    assert contents(out) == contents(tmp_path / "local") and remote.failures == local.failures
