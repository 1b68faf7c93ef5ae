from statespeech.corpus.discovery import discover


def make(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()


def pairs(entries, root):
    return {entry.file: entry.textgrid and entry.textgrid.relative_to(root).as_posix() for entry in entries}


def test_recordings_pair_with_textgrids_whatever_the_case_or_unicode_form(tmp_path, links):
    make(tmp_path, "a/x.WAV", "a/X.textgrid", "b/x.wav", "b/._x.wav", "caf\u00e9 1.flac", "cafe\u0301 1.TextGrid")
    make(tmp_path, "wav/y.1.wav", "grids/y.1.TextGrid", "lost.TextGrid", "notes.txt")
    (tmp_path / "a" / "loop").symlink_to(tmp_path)
    entries, orphans = discover([tmp_path])
    assert pairs(entries, tmp_path) == {
        "a/x.WAV": "a/X.textgrid",
        "b/x.wav": None,
        "caf\u00e9 1.flac": "cafe\u0301 1.TextGrid",
        "wav/y.1.wav": "grids/y.1.TextGrid",
    }
    assert orphans == [tmp_path / "lost.TextGrid"]


def test_a_video_is_a_recording_unless_its_sound_is_there_too(tmp_path):
    make(tmp_path, "a.m4a", "b.webm", "c.mp4", "video/d.MOV", "audio/d.wav")
    assert [entry.file for entry in discover([tmp_path])[0]] == ["a.m4a", "audio/d.wav", "b.webm", "c.mp4"]


def test_textgrids_may_mirror_the_corpus_in_another_folder(tmp_path):
    make(tmp_path, "audio/a/x.wav", "audio/b/x.wav", "aligned/a/x.TextGrid", "aligned/b/x.TextGrid")
    entries, _ = discover([tmp_path / "audio"], tmp_path / "aligned")
    assert pairs(entries, tmp_path) == {"a/x.wav": "aligned/a/x.TextGrid", "b/x.wav": "aligned/b/x.TextGrid"}


def test_a_single_file_finds_the_textgrid_beside_it(tmp_path):
    make(tmp_path, "x.wav", "x.TextGrid", "y.TextGrid")
    entries, orphans = discover([tmp_path / "x.wav"])
    assert (pairs(entries, tmp_path), orphans) == ({"x.wav": "x.TextGrid"}, [])


def test_one_recording_and_one_textgrid_given_together_are_a_pair(tmp_path):
    make(tmp_path, "x.wav", "x.TextGrid", "corrected.TextGrid")
    entries, _ = discover([tmp_path / "x.wav", tmp_path / "corrected.TextGrid"])
    assert pairs(entries, tmp_path) == {"x.wav": "corrected.TextGrid"}


def test_no_two_outputs_share_a_name(tmp_path):
    make(tmp_path, "a/s/x.wav", "b/s/x.wav", "a/s/x.flac", "a/s/x.wav.mp3", "tokens.wav")
    for inputs, expected in [
        (["a/s/x.wav", "b/s/x.wav"], ["a/s/x", "b/s/x"]),
        (["a/s", "b/s"], ["a/s/x.flac", "a/s/x.wav", "a/s/x.wav~2", "b/s/x"]),
        (["tokens.wav", "b", "b/s/x.wav"], ["b/s/x", "tokens.wav"]),
    ]:
        assert [entry.name for entry in discover([tmp_path / name for name in inputs])[0]] == expected


def test_a_transcript_is_found_as_a_textgrid_is_and_a_lab_comes_before_a_txt(tmp_path):
    for name in "a.wav", "a.txt", "a.lab", "b.wav", "B.TXT", "wav/c.wav", "txt/c.txt", "d.wav":
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    found = {entry.file: entry.text and entry.text.name for entry in discover([tmp_path])[0]}
    assert found == {"a.wav": "a.lab", "b.wav": "B.TXT", "wav/c.wav": "c.txt", "d.wav": None}
    assert discover([tmp_path / "d.wav", tmp_path / "a.txt"])[0][0].text == tmp_path / "a.txt"
