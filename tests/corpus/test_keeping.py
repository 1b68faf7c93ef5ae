"""No run removes or replaces a result unless it has a better one, and an edited file is always kept."""

import json
import os
import shutil
from pathlib import Path

import pytest
import soundfile
from distributed import LocalCluster

from statespeech import speech
from statespeech.corpus import Settings, measure, measuring, running
from statespeech.speech.models.files import model_path
from tests.speech.sounds import AH, EE, textgrid, vowel

GRID = textgrid([("phones", [(0.1, 0.25, "a"), (0.25, 0.4, "e")])])
STORED = Path(__file__).parents[1] / "stored/version-1/results"


@pytest.fixture(autouse=True)
def study(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for folder in ("corpus", "grids"):
        Path(folder).mkdir()
    for name, formants in ("a", AH), ("b", EE):
        soundfile.write(f"corpus/{name}.wav", vowel(formants), 16_000)
        Path(f"grids/{name}.TextGrid").write_text(GRID, "utf-8")


def run(inputs="corpus", textgrids="grids", scheduler=None, **settings):
    return measure(inputs, "out", Settings(**settings), textgrids=textgrids, workers=1, scheduler=scheduler)


def contents():
    return {path.name: path.read_bytes() for path in Path("out").iterdir() if path.is_file()}


def with_broken_audio():
    Path("corpus/a.wav").write_bytes(b"")
    return run()


def with_audio(samples):
    soundfile.write("corpus/a.wav", samples, 16_000)
    return run()


@pytest.mark.parametrize(
    "careless",
    [
        lambda: run(textgrids=None),
        lambda: run(["corpus/a.wav", "grids/typo.TextGrid"], None),
        lambda: run(selection=speech.Selection(labels=["typo"])),
        lambda: run(selection=speech.Selection(tiers=["typo"])),
        lambda: run(channel=3),
        with_broken_audio,
        lambda: with_audio(0 * vowel()),
    ],
)
def test_a_careless_second_run_changes_nothing_and_says_so(careless):
    run(praat=True)
    before = contents()
    assert "a.wav gave no tokens this time" in repr(careless()) and contents() == before


def test_an_interrupted_second_run_keeps_the_rows_of_the_first(monkeypatch):
    def interrupt(*arguments):
        raise KeyboardInterrupt

    run()
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(running, "_write", interrupt)
        run("corpus/a.wav", seed=1)
    assert len(run("corpus/b.wav").tokens) == 4


def test_a_moved_corpus_keeps_its_rows_and_counts_once():
    run()
    Path("study").mkdir()
    Path("corpus").rename("study/moved")
    assert len(run("study/moved/b.wav").tokens) == 4
    assert [row["file"] for row in run("study").tokens] == ["moved/a.wav"] * 2 + ["moved/b.wav"] * 2


def test_another_recording_does_not_take_the_place_of_one_that_has_gone():
    first = run().tokens
    Path("corpus").rename("elsewhere")
    Path("new").mkdir()
    shutil.copy("elsewhere/b.wav", "new/a.wav")
    report = run("new")
    assert "holds the results of" in report.failures["a.wav"]
    assert [row["F2_50"] for row in report.tokens if row["status"] == "ok"] == [row["F2_50"] for row in first]


@pytest.mark.parametrize("name", ["tokens.csv", "a.csv", "a.Formant"])
def test_every_edit_is_kept_and_an_unedited_file_is_just_replaced(name):
    run(praat=True)
    first, path = contents(), Path("out", name)
    for seed in (1, 2):
        path.write_bytes(first[name] + b"edit %d" % seed)
        assert f"{name} had been edited" in repr(run(praat=True, seed=seed))
    assert "edited" not in repr(run(praat=True, seed=2))
    run(praat=True, channel=0)
    kept = {f"{path.stem}.edited-{seed}{path.suffix}": first[name] + b"edit %d" % seed for seed in (1, 2)}
    assert contents() == first | kept


def test_an_outdated_output_stays_until_it_is_asked_for_again():
    run(praat=True)
    first = contents()["a.Formant"]
    soundfile.write("corpus/a.wav", vowel(EE), 16_000)
    assert run().resumed == 1 and contents()["a.Formant"] == first
    assert run(praat=True).resumed == 1 and contents()["a.Formant"] == contents()["b.Formant"]


def test_a_folder_of_the_first_release_keeps_its_rows_as_it_grows():
    shutil.copytree(STORED, "out")
    report = run()
    assert [row["F2_50"] for row in report.tokens if row["file"] == "why.wav"] == [1675.1] and len(report.tokens) == 5
    assert contents()["why.csv"] == (STORED / "why.csv").read_bytes()
    assert (STORED / "tokens.csv").read_bytes() in contents().values()  # nothing shows that it was not edited


@pytest.mark.parametrize("is_edited", [False, True])
def test_without_checksums_a_file_newer_than_its_record_counts_as_edited(is_edited):
    run()
    record = Path("out/.statespeech/a.json")
    fields = json.loads(record.read_text())
    record.write_text(
        json.dumps({name: fields[name] for name in json.loads((STORED / ".statespeech/why.json").read_text())})
    )
    os.utime("out/a.csv", (0, record.stat().st_mtime + (60 if is_edited else -60)))
    soundfile.write("corpus/a.wav", vowel(EE), 16_000)
    run()
    assert ("a.edited-1.csv" in contents()) == is_edited


def test_a_correction_made_from_another_root_is_not_undone():
    Path("corpus/ana").mkdir()
    Path("corpus/a.wav").rename("corpus/ana/a.wav")
    run()
    Path("grids/a.TextGrid").write_text(GRID.replace('"a"', '"o"'), "utf-8")
    run("corpus/ana")
    assert sorted(row["label"] for row in run(textgrids=None).tokens) == ["a", "e", "e", "o"]


def test_a_copied_or_converted_corpus_takes_the_place_of_the_original():
    run()
    shutil.copytree("corpus", "copy")
    assert not run("copy").failures
    soundfile.write("copy/a.flac", *soundfile.read("copy/a.wav"))
    Path("copy/a.wav").unlink()
    assert [(row["file"], row["status"]) for row in run("copy").tokens] == [("a.flac", "ok")] * 2 + [
        ("b.wav", "ok")
    ] * 2


def test_a_record_with_no_digest_of_its_audio_is_known_after_a_move_by_its_tokens():
    run()
    for record in Path("out/.statespeech").glob("*.json"):
        record.write_text(json.dumps(json.loads(record.read_text()) | {"sound": ""}))
    Path("study").mkdir()
    Path("corpus").rename("study/moved")
    assert len(run("study").tokens) == 4


def test_a_symbolic_link_does_not_count_a_recording_twice(links):
    Path("corpus/link.wav").symlink_to("a.wav")
    Path("corpus/hard.wav").hardlink_to("corpus/a.wav")
    Path("corpus/all").symlink_to(Path("more").absolute())
    Path("more").mkdir()
    Path("more/c.wav").symlink_to("../corpus/b.wav")
    assert [row["file"] for row in run().tokens] == ["a.wav"] * 2 + ["b.wav"] * 2
    assert len(run(["more/c.wav", "grids/b.TextGrid"], None).tokens) == 4


def test_a_table_that_another_program_holds_open_is_named(monkeypatch):
    def refuse(partial, path, replace=Path.replace):
        if path.name == "tokens.csv":
            raise PermissionError(13, "Access is denied")
        return replace(partial, path)

    with monkeypatch.context() as patch, pytest.raises(PermissionError, match=r"tokens\.csv: if it is open in Excel"):
        patch.setattr(Path, "replace", refuse)
        run()
    assert run().resumed == 2


@pytest.fixture
def cluster():
    with LocalCluster(host="127.0.0.1", n_workers=1, threads_per_worker=1, dashboard_address=None) as cluster:
        yield cluster


def test_a_cluster_finds_a_model_in_the_caller_s_folder(cluster, monkeypatch):
    monkeypatch.chdir("corpus")
    shutil.copy(model_path(), "mine.npz")
    assert not run(".", "../grids", cluster.scheduler_address, model="mine.npz").failures


def test_a_worker_with_another_release_or_none_is_refused(cluster, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(ValueError, match="has another release"):
        patch.setattr(measuring, "code_digest", lambda: "another")
        run(scheduler=cluster.scheduler_address)
    with cluster.get_client() as client:
        client.run(exec, "import sys; sys.modules['statespeech.corpus.settings'] = None")
    with pytest.raises(ValueError, match="cannot import"):
        run(scheduler=cluster.scheduler_address)


def test_a_worker_that_joins_late_with_another_release_measures_nothing(monkeypatch):
    monkeypatch.setattr(measuring, "code_digest", lambda: "another")
    assert "another release" in run("corpus/a.wav").failures["a.wav"] and "a.csv" not in contents()
