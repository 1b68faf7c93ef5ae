import pytest

from statespeech.speech.text import load_dictionary, read_words

TOMATO = ("T", "AH0", "M", "AA1", "T", "OW2"), ("T", "M", "EY1", "T", "OW0")
FORMS = {
    "cmudict": ";;; a comment\nTOMATO  {0}\nTOMATO(1)  {1} # another\n",
    "montreal": "tomato\t{0}\ntomato\t{1}\n<unk>\tspn\n",
    "probabilities": "tomato\t0.2\t0.1\t1.0\t1.0\t{1}\ntomato\t0.99\t0.1\t1.0\t1.0\t{0}\n",
    "htk": "TOMATO [tomato] {0} sp\nTOMATO [tomato] {1} sp\nSENT-END [] sil\n",
    "windows": "\ufeffTomato {0} \r\n\r\nTomato(2) {1}",
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("case", [str.upper, str.lower])
def test_every_form_of_file_gives_the_same_entries(form, case, tmp_path):
    path = tmp_path / "words.dict"
    path.write_bytes(FORMS[form].format(*(case(" ".join(phones)) for phones in TOMATO)).encode())
    assert read_words("tomato", path)[0].pronunciations == TOMATO


@pytest.mark.parametrize("entry", ["R OY1", ["R", "OY1"], ["R OY1"], [("R", "OY1")]])
def test_a_mapping_takes_phones_as_text_or_as_sequences(entry):
    assert read_words("roi", {"Roi": entry}) == [("roi", (("R", "OY1"),), False)]


def test_own_entries_come_before_every_rule_and_serve_in_compounds():
    dictionary = load_dictionary({"Zoë": "Z OW1", "1984": "B UH1 K", "Dr.": "D AA1 K", "да": "D AA1", "ahem": "spn"})
    words = read_words("Zoë's 1984 Dr. да ahem cat", dictionary)
    spoken = [[" ".join(phones) for phones in word.pronunciations] for word in words]
    assert spoken == [["Z OW1 Z"], ["B UH1 K"], ["D AA1 K"], ["D AA1"], [], ["K AE1 T"]]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("cat K AE1 T\ndog d ɒ ɡ\n".encode(), "line 2: 'dog' has 'ɒ', which is not an ARPAbet phone"),
        (b"cat K1 AE T", "line 1: 'cat' has 'K1'"),
        (b"cat,K AE1 T", "line 1: put a tab or a space after the word"),
        (b"\ncat\n", "line 2: 'cat' has no phones"),
        ("cat K AE1 T".encode("utf-16"), "not in UTF-8"),
    ],
)
def test_a_faulty_file_is_refused_with_its_line(content, message, tmp_path):
    (tmp_path / "words.dict").write_bytes(content)
    with pytest.raises(ValueError, match=message):
        load_dictionary(tmp_path / "words.dict")
