import string

import pytest
from parselmouth.praat import call

from statespeech.speech import Interval, Selection, Tier
from statespeech.speech.measurement.labels import is_known, is_pause, vowels_among

IPA_VOWELS = "i y ɨ ʉ ɯ u ɪ ʏ ʊ e ø ɘ ɵ ɤ o ə ɛ œ ɜ ɞ ʌ ɔ æ ɐ a ɶ ɑ ɒ"
IPA_CONSONANTS = "p b ʈ ɖ ɟ ɡ g ɢ ʔ ɱ ɳ ɲ ŋ ɴ ʙ ʀ ɾ ɽ ɸ β θ ð ʃ ʒ ʂ ʐ ç ʝ ɣ χ ʁ ħ ʕ ɦ ɬ ɮ ʋ ɹ ɻ j ɰ ɭ ʎ ʟ w ɥ ɓ ǃ ɕ ɫ"


@pytest.mark.parametrize(
    ("vowels", "others"),
    [
        ("AA1 IY0 ER OY2", "V Y W M HH sil sp spn"),
        ("UW1", "Y"),
        ("aɪ ə ɑ̃ iː ɚ ow ˈe", "j w ɹ tʃ sil ʔ"),
        ("@ { V Y 2: aI @U", "=n r\\ tS <p:>"),
        (IPA_VOWELS, IPA_CONSONANTS),
        ("a ᵿ ᵻ j͡a ɛ̃ː aj aw y ɑːɹ a˥˩ ɿ ɝ ǝ é a̰ iao3 ai4", "n t͡ʃ tʰ n̩ kʷ ʧ p pː <eps> <unk>"),
        (r"a i \ae \sw \ef \ct a\:f \'1\as\~^ \o/ \e' a\ic", r"t \sh \ng t\^h \tf \?g n\|v"),
        ("ae_I iy_E ae_B ah_S AH0_B", "m_B y_I M_E V_I sil SIL_S"),
        (r"a M 7 { @ 1 } @\ 3\ I\ U\ & Q 3` a~ E_+ a_k 9: i_H y V", r"k M\ 4 5 ? N J t_h n= s\ p:"),
        ("iy ax-h ax axr ix ux ihn aan own er", "pcl y q m v el em en eng dx hv h# epi pau tq VOCNOISE {B_TRANS}"),
        ("aw V", "t"),
    ],
)
def test_vowels_are_known_in_every_common_notation(vowels, others):
    labels = f"{vowels} {others}".split()
    assert vowels_among(labels) == set(vowels.split())
    assert all(map(is_known, labels))


def test_a_trigraph_is_what_praat_turns_it_into():
    typed = [f"\\{a}{b}" for a in string.printable[:94] for b in string.printable[:94]]
    grid = call("Create TextGrid", 0, 1, "phones", "")
    call(grid, "Set interval text", 1, 1, " ".join(typed))
    call(grid, "Convert to Unicode")
    shown = dict(zip(call(grid, "Get label of interval", 1, 1).split(" "), typed, strict=True))
    vowels = {shown[letter] for letter in IPA_VOWELS.split() if letter in shown}
    consonants = {shown[letter] for letter in IPA_CONSONANTS.split() if letter in shown}
    marked = {"a" + shown[mark] for mark in "ːˑ˞ˈˌʰˀ̥̰̤̟̠̝̞̘̙̯̹̜̃́̀̄̂̌̆̈"}
    assert len(vowels) > 20 and len(consonants) > 40
    assert vowels_among(vowels | consonants | marked) == vowels | marked
    assert all(map(is_known, consonants))


def test_labels_that_are_passed_over_unknown_are_counted():
    labels = ["a", "t", "я", "sil", "я", "schwa", "z̩˥˩", "p"]
    grid = [Tier(1, "phones", [Interval(k, k + 1, label) for k, label in enumerate(labels)])]
    assert Selection(vowels=True).passed_over(grid) == {"я": 2, "schwa": 1, "z̩˥˩": 1}
    assert Selection(vowels=True, labels=["я"]).passed_over(grid) == {"schwa": 1, "z̩˥˩": 1}
    assert not Selection(labels=["a"]).passed_over(grid)
    assert [label for label in labels if is_pause(label)] == ["sil"]
