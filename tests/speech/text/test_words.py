import random

import pytest

from statespeech.speech.text import read_words
from statespeech.speech.text.dictionary import ARPABET
from statespeech.speech.text.pronouncing import MOST_PRONUNCIATIONS


def labels(text):
    return [word.label for word in read_words(text)]


def said(text):
    """Each pronunciation of the last word, without stress."""
    return [" ".join(phone.rstrip("012") for phone in phones) for phones in read_words(text)[-1].pronunciations]


def first_reading(words):
    return " ".join(said(word)[0] for word in words.split())


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("“Why,” he said—‘why (not)?’", "Why he said why not"),
        ("one--two...three,four/five - six", "one two three four five six"),
        ("it’s a well-read _dog_ life", "it’s a well-read dog life"),
        ("Mr. Smith, of the U.S.A.", "Mr Smith of the U.S.A"),
        ("get 'em goin' th- there", "get 'em goin' th- there"),
        ("\ufeffco\u00adoperate\u00a0now\r\n", "cooperate now"),
        ("$1,200.50, 3:30, 50%.", "$1,200.50 3:30 50%"),
        (" … !? ", ""),
    ],
)
def test_labels_are_as_written_without_the_punctuation_around_them(text, expected):
    assert labels(text) == expected.split()


def test_a_dictionary_word_has_all_its_pronunciations_in_order():
    assert read_words("Read") == [("Read", (("R", "EH1", "D"), ("R", "IY1", "D")), False)]


@pytest.mark.parametrize("mark", ["[laughter]", "<unk>", "{LG}", "[door slams]", "(laughs)", "(( ))"])
def test_a_noise_mark_is_one_word_with_no_pronunciation(mark):
    assert read_words(f"so {mark}, yes")[1] == (mark, (), False)


@pytest.mark.parametrize(
    ("written", "spoken"),
    [
        ("1984", "nineteen eighty four"),
        ("1984", "one thousand nine hundred eighty four"),
        ("1905", "nineteen oh five"),
        ("2001", "two thousand and one"),
        ("100", "a hundred"),
        ("1,200", "twelve hundred"),
        ("3,000,012", "three million twelve"),
        ("007", "oh oh seven"),
        ("555-0123", "five five five oh one two three"),
        ("1914–1918", "nineteen fourteen to nineteen eighteen"),
        ("22nd", "twenty second"),
        ("40th", "fortieth"),
        ("1960s", "nineteen sixties"),
        ("3.14", "three point one four"),
        ("0.5", "point five"),
        ("-7", "minus seven"),
        ("2½", "two and a half"),
        ("3/4", "three quarters"),
        ("9:05", "nine oh five"),
        ("9:00", "nine o'clock"),
        ("5p.m.", "five p m"),
        ("7/4/1776", "july fourth seventeen seventy six"),
        ("$1", "one dollar"),
        ("$5.50", "five dollars and fifty cents"),
        ("£3 million", "three million pounds"),
        ("50%", "fifty percent"),
        ("5km", "five kilometers"),
        ("R2D2", "r two d two"),
        ("&", "and"),
        ("Dr.", "doctor"),
        ("St.", "saint"),
        ("St.", "street"),
        ("Feb.", "february"),
        ("Henry VIII", "the eighth"),
        ("the WHO", "w h o"),
        ("the WHO", "who"),
        ("naïve", "naive"),
        ("Œuvre", "oeuvre"),
        ("ummm", "um"),
        ("dog-eat-cat", "dog eat cat"),
    ],
)
def test_one_word_has_each_way_of_reading_it(written, spoken):
    assert first_reading(spoken) in said(written)
    assert not read_words(written)[-1].is_guessed


def test_a_year_is_first_read_as_a_year():
    assert said("1984")[0] == first_reading("nineteen eighty four")


def test_capitals_mean_nothing_in_a_text_that_has_only_capitals():
    assert said("TELL ME WHO") == said("TELL McCOY WHO") == said("who")


@pytest.mark.parametrize(
    ("word", "ending"), [("walrus's", "S IH Z"), ("tulip's", "P S"), ("zebra's", "AH Z"), ("tulip'll", "P AH L")]
)
def test_a_clitic_agrees_with_the_phone_before_it(word, ending):
    assert said(word)[0].endswith(ending)


def test_a_cut_off_word_is_the_beginning_of_a_word_and_not_its_letters():
    assert {"TH", "DH"} <= set(said("th-"))
    assert "T IY EY CH" not in said("th-")


def test_an_unknown_word_is_guessed_and_says_so():
    assert said("snorfled")[0] == "S N AO R F AH L D"
    assert [word.is_guessed for word in read_words("half-snorfled dogs")] == [True, False]
    assert said("an XQZ")[0] == first_reading("x q z")


@pytest.mark.parametrize("text", ["привет", "say 你好", "λόγος"])
def test_another_script_is_refused_by_name(text):
    with pytest.raises(ValueError, match=f"{text.split()[-1]}.*not in the English alphabet"):
        read_words(text)


def test_any_jumble_gets_a_bounded_number_of_pronunciations_in_arpabet():
    rng = random.Random(0)
    pieces = [*"aehstmIXVS0019'’.-,:/$£%&_ #°½²éß", "n't", "'s", "th"]
    for text in ["9" * 5000, *("".join(rng.choices(pieces, k=rng.randint(1, 7))) for _ in range(500))]:
        for word in read_words(text):
            assert 1 <= len(word.pronunciations) <= MOST_PRONUNCIATIONS, text
            assert all(phones and set(phones) <= ARPABET for phones in word.pronunciations), text
