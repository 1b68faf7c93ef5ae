import numpy as np
import pytest

from statespeech.speech import tube
from statespeech.speech.articulation.articulators import INDEX
from statespeech.speech.articulation.geometry import area_function
from statespeech.speech.articulation.phonetics import LETTERS, is_arpabet, segments
from statespeech.speech.articulation.targets import regime_targets, stage_targets
from statespeech.speech.hearing.inventory import PHONES


def targets(label, arpabet=False):
    return stage_targets(segments(label, arpabet))


def mans_tube(label, arpabet=False, stage=1):
    posture = targets(label, arpabet)[stage, 0]
    posture[INDEX["size"]] = 0.02
    return area_function(posture)


@pytest.mark.parametrize(
    "spellings",
    ["SH ʃ S", "NG ŋ N", "CH t͡ʃ tS", "g ɡ g", "AE1 ˈæ {", "AH0 ə @", "R ɹ r\\", "L_E ɫ 5", "iy iː i:", "ER0 ɚ @`"],
)
def test_a_sound_has_one_target_in_all_three_alphabets(spellings):
    arpabet, ipa, xsampa = spellings.split()
    assert segments(ipa, False)
    np.testing.assert_array_equal(targets(arpabet, True), targets(ipa))
    np.testing.assert_array_equal(targets(xsampa), targets(ipa))


@pytest.mark.parametrize(("ipa", "xsampa"), [("ç", "C"), ("ã", "a~"), ("ʈʰ", "t`_h"), ("a˧˥", "a35"), ("t̪", "t_d")])
def test_accents_and_tones_are_read_alike_in_ipa_and_xsampa(ipa, xsampa):
    assert segments(ipa, False)
    np.testing.assert_array_equal(targets(xsampa), targets(ipa))


@pytest.mark.parametrize(
    ("labels", "expected"),
    [("S IY1 N sil", True), ("s iy y h#", True), ("M", True), ("S i N @", False), ("y", False), ("aw ə ŋ ay ʃ", False)],
)
def test_the_alphabet_is_told_from_the_whole_transcription(labels, expected):
    assert is_arpabet(labels.split()) == expected


@pytest.mark.parametrize("label", ["", "sil", "spn", "<unk>", "speech", "水", "!!"])
def test_a_pause_or_a_word_is_no_phone(label):
    assert segments(label, False) == segments(label, True) == ()


def test_every_letter_and_every_english_phone_has_a_target():
    assert all(np.isfinite(targets(letter)).all() and segments(letter, False) for letter in LETTERS)
    assert all(segments(phone, True) for phone in PHONES[1:]) and regime_targets().shape == (120, 2, 11)


def test_stops_close_in_the_order_of_the_chart_and_open_for_their_release():
    closures, releases = (np.array([mans_tube(stop, stage=k)[0] for stop in [*"qkcʈt", "t̪", "p"]]) for k in (1, 2))
    assert (np.diff(closures.argmin(axis=1)) > 0).all()
    assert (closures.min(axis=1) < 0.02).all() and (releases.min(axis=1) > 0.05).all()


def test_vowels_sound_like_an_average_mans():
    usual = {  # Hillenbrand et al. (1995)
        "IY": (342, 2322, 3000),
        "IH": (427, 2034, 2684),
        "EH": (580, 1799, 2605),
        "AA": (768, 1333, 2522),
        "AO": (652, 997, 2538),
        "UH": (469, 1122, 2434),
        "UW": (378, 997, 2343),
        "ER": (474, 1379, 1710),
    }
    found = [tube.resonances(*mans_tube(vowel, True), count=3)[0] for vowel in usual]
    apart = np.abs(np.log(np.divide(found, list(usual.values()))))
    assert apart.mean() < 0.08 and apart.max() < 0.25
