import parselmouth
import pytest
from parselmouth.praat import call

from statespeech.speech import Selection, read_textgrid
from tests.speech.sounds import SAMPLE, textgrid

INTERVALS = [(-0.5, 5e-05, "ɑ̃"), (5e-05, 0.2, 'say "12"'), (0.2, 0.3, "two\nlines"), (0.3, 0.4, "xmin = 3")]


def read(tmp_path, text, encoding="utf-8"):
    (tmp_path / "a.TextGrid").write_bytes(text.encode(encoding))
    return read_textgrid(tmp_path / "a.TextGrid")


def by_praat(grid, tier):
    if not call(grid, "Is interval tier", tier):
        points = range(1, call(grid, "Get number of points", tier) + 1)
        return [
            tuple(call(grid, f"Get {what} of point", tier, k) for what in ("time", "time", "label")) for k in points
        ]
    spans = range(1, call(grid, "Get number of intervals", tier) + 1)
    return [
        tuple(call(grid, f"Get {x} of interval", tier, k) for x in ("start time", "end time", "label")) for k in spans
    ]


def test_every_sample_textgrid_reads_as_it_does_in_praat(data):
    miscounted = {"ipa": 9, "empty_name": 9, "multiline.short": 11}  # each has one more interval than it declares
    for path in (data / "textgrids").glob("*/*.TextGrid"):
        tiers = read_textgrid(path)
        if path.stem in miscounted:
            assert max(len(tier.intervals) for tier in tiers) in range(
                miscounted[path.stem] - 2, miscounted[path.stem] + 1
            )
            continue
        grid = parselmouth.read(str(path))
        assert len(tiers) == call(grid, "Get number of tiers")
        for tier in tiers:
            expected = [
                (start, end, label.strip()) for start, end, label in by_praat(grid, tier.number) if label.strip()
            ]
            assert (tier.name, tier.intervals) == (call(grid, "Get tier name", tier.number), expected), path


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_times_and_labels_survive_any_way_of_saving(tmp_path, encoding, newline):
    text = textgrid([("phones", INTERVALS)]).rstrip().replace("\n", newline)
    assert read(tmp_path, text, encoding)[0].intervals == INTERVALS


@pytest.mark.parametrize("text", [SAMPLE.with_suffix(".TextGrid").read_text("utf-8"), textgrid([("a", INTERVALS)] * 2)])
def test_a_textgrid_cut_at_any_line_is_refused(tmp_path, text):
    lines = text.splitlines(keepends=True)
    for count in range(len(lines)):
        with pytest.raises(ValueError, match=r"truncated|empty|not a TextGrid"):
            read(tmp_path, "".join(lines[:count]))


def test_another_encoding_is_refused_rather_than_misread(tmp_path):
    with pytest.raises(ValueError, match="UTF-8"):
        read(tmp_path, textgrid([("phones", [(0, 1, "é")])]), "mac-roman")


def test_latin_1_and_comments_are_read_as_praat_reads_them(tmp_path):
    text = textgrid([("phones", [(0, 1, "é!")])]).replace('"phones"', '"phones" ! tier 1, or "segments"')
    tiers = read(tmp_path, text, "latin-1")
    assert tiers[0].intervals == by_praat(parselmouth.read(str(tmp_path / "a.TextGrid")), 1) == [(0, 1, "é!")]


def test_the_chronological_form_reads_as_the_others_do_unless_it_is_cut(tmp_path):
    grid = call("Create TextGrid", 0, 2, "words marks phones", "marks")
    for tier, time, label in (1, 1.5, "hé"), (3, 0.5, 'ɑ "3"'), (3, 1.25, "a\nb"):
        call(grid, "Insert boundary", tier, time)
        call(grid, "Set interval text", tier, call(grid, "Get number of intervals", tier), label)
    call(grid, "Insert point", 2, 0.75, "H*")
    grid.save(str(tmp_path / "long"))
    call(grid, "Save as chronological text file", str(tmp_path / "timed"))
    assert read_textgrid(tmp_path / "timed") == read_textgrid(tmp_path / "long")
    lines = (tmp_path / "timed").read_text("utf-16").rstrip().splitlines(keepends=True)
    for count in range(len(lines)):
        with pytest.raises(ValueError, match=r"truncated|empty|not a TextGrid"):
            read(tmp_path, "".join(lines[:count]))


def test_each_speakers_phones_go_with_their_own_words(tmp_path):
    tiers = [("Ana - words", [(0, 1, "sí")]), ("Ana - phones", [(0, 0.5, "s"), (0.5, 1, "i"), (1, 2, "sp")])]
    tiers += [("Bo - words", [(0, 1, "ja")]), ("Bo - phones", [(0.5, 1, "ɑː")])]
    tokens = Selection().tokens(read(tmp_path, textgrid(tiers)))
    expected = [("Ana", "sí", "s"), ("Ana", "sí", "i"), ("Ana", "", "sp"), ("Bo", "ja", "ɑː")]
    assert [(token.speaker, token.word, token.label) for token in tokens] == expected


def test_tiers_with_one_name_are_all_measured_or_chosen_by_number(tmp_path):
    grid = read(tmp_path, textgrid([("Mary", [(0, 1, "a")]), ("Mary", [(0, 1, "b")])]))
    assert [(t.tier, t.label) for t in Selection("Mary").tokens(grid)] == [("Mary (1)", "a"), ("Mary (2)", "b")]
    assert [token.label for token in Selection("2").tokens(grid)] == ["b"]
    with pytest.raises(ValueError, match="choose with --tier from 1 'Mary', 2 'Mary'"):
        list(Selection().tokens(grid))


def test_labels_are_selected_literally_and_in_either_unicode_form():
    labels = {"{", "@", "a", "a:", "e\u0301", "я", "t"}
    assert Selection(labels=["{", "\u00e9", "я"]).wanted(labels) == {"{", "e\u0301", "я"}
    assert Selection(pattern="a.?").wanted(labels) == {"a", "a:"}
