import pytest

from statespeech.speech.io.csv_reader import read_csv


def read(tmp_path, text, encoding="utf-8"):
    (tmp_path / "sheet.csv").write_bytes(text.encode(encoding))
    return [
        (row.text("label"), row.number("duration")) for row in read_csv(tmp_path / "sheet.csv", ("label", "duration"))
    ]


@pytest.mark.parametrize(
    "text",
    [
        "label,duration\nɪ,0.25\n@,1\n",
        "\ufeffLabel , DURATION\r\n ɪ , 0.25\r\n\r\n'@,1\r\n,\r\n",
        "sep=;\nMy score;;\nduration;label;note\n0,25;ɪ;x, y\n1;@\n",
        'label\tduration\r"ɪ"\t.25\r@\t1e0',
        "label,duration\nɪ,0.25\nSubtotal,0.25\n@,1\n\nTOTAL:,1.25\n",
        "row;label;duration\n1;ɪ;0,25\n2;@;1\nGrand Total;;1,25\n",
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(tmp_path, text):
    assert read(tmp_path, text) == [("ɪ", 0.25), ("@", 1.0)]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "needs a header"),
        ("a,0.2\n", "names the columns label, duration"),
        ("label,duration\n", "no rows"),
        ("label,duration\na,0,25\n", "line 2: there are more cells"),
        ("label,duration\na,200 ms\n", "line 2: duration is '200 ms'"),
        ("label,duration,label\na,1,b\n", "two columns named 'label'"),
        ('label,duration\n"a,1\nb,2\n', "closing quote"),
    ],
)
def test_a_faulty_table_is_refused_with_its_cause(tmp_path, text, cause):
    with pytest.raises(ValueError, match=cause):
        read(tmp_path, text)


def test_the_word_total_is_still_a_label_beside_a_recording(tmp_path):
    (tmp_path / "sheet.csv").write_text("label,file\ntotal,12.wav\nTotal,1\n")
    assert [row.text("file") for row in read_csv(tmp_path / "sheet.csv", ("file", "label"))] == ["12.wav"]


def test_an_optional_column_under_a_near_name_is_not_silently_ignored(tmp_path):
    (tmp_path / "sheet.csv").write_text("label,Pitch (Hz)\na,100")
    with pytest.raises(ValueError, match="just 'pitch'"):
        read_csv(tmp_path / "sheet.csv", ("label",), ("pitch",))


def test_another_encoding_is_named_as_the_cause(tmp_path):
    with pytest.raises(ValueError, match="not in UTF-8"):
        read(tmp_path, "label,duration\né,1\n", "cp1252")
