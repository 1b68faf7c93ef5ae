"""Read a label in ARPAbet, IPA or X-SAMPA as the phonetic features of its segments."""

import re
import unicodedata
from collections.abc import Collection, Iterable
from functools import lru_cache
from typing import NamedTuple

from ipatok import ipa

from statespeech.speech.measurement.labels import is_pause, without_place


class Vowel(NamedTuple):
    height: float  #: from 0 for open to 1 for close
    front: float  #: from 0 for back to 1 for front
    rounded: bool
    marks: str = ""  #: IPA's diacritics


class Consonant(NamedTuple):
    place: str
    manner: str
    voiced: bool
    marks: str = ""


type Segment = Vowel | Consonant

#: The IPA's chart. At each height and frontness, the unrounded vowel and the rounded one.
_VOWELS = {
    1.0: {1.0: "iy", 0.5: "ɨʉ", 0.0: "ɯu"},
    0.75: {0.8: "ɪʏ", 0.5: "ᵻᵿ"},
    0.7: {1.0: "eø", 0.5: "ɘɵ"},
    0.62: {0.2: "-ʊ"},
    0.58: {0.0: "ɤo"},
    0.5: {0.45: "ə-"},
    0.38: {0.9: "ɛœ", 0.5: "ɜɞ"},
    0.28: {0.2: "ʌ-", 0.0: "-ɔ"},
    0.18: {1.0: "æ-", 0.45: "ɐ-"},
    0.0: {0.6: "aɶ", 0.0: "ɑɒ"},
}
#: For each manner, the voiceless and the voiced consonant at each place.
_PLACES = ["bilabial", "labiodental", "dental", "alveolar", "postalveolar", "retroflex"]
_PLACES += ["palatal", "velar", "uvular", "pharyngeal", "glottal"]
_CONSONANTS = {
    "stop": "pb -- -- td -- ʈɖ cɟ kɡ qɢ ʡ- ʔ-",
    "nasal": "-m -ɱ -- -n -- -ɳ -ɲ -ŋ -ɴ -- --",
    "trill": "-ʙ -- -- -r -- -- -- -- -ʀ ʜʢ --",
    "tap": "-- -ⱱ -- -ɾ -- -ɽ -- -- -- -- --",
    "fricative": "ɸβ fv θð sz ʃʒ ʂʐ çʝ xɣ χʁ ħʕ hɦ",
    "approximant": "-- -ʋ -- -- -ɹ -ɻ -j -ɰ -- -- --",
    "lateral": "-- -- -- ɬl -- -ɭ -ʎ -ʟ -- -- --",
}
LETTERS: dict[str, Segment] = {
    letter: Vowel(height, front, bool(rounded))
    for height, row in _VOWELS.items()
    for front, pair in row.items()
    for rounded, letter in enumerate(pair)
    if letter != "-"
} | {
    letter: Consonant(place, manner, bool(voiced))
    for manner, row in _CONSONANTS.items()
    for place, pair in zip(_PLACES, row.split(), strict=True)
    for voiced, letter in enumerate(pair)
    if letter != "-"
}


def _pairs(text: str) -> dict[str, str]:
    return dict(pair.split("=") for pair in text.split(" ") if pair)


#: Letters off the chart, as those on it. Implosives and clicks are taken as plain stops.
_RESPELLED = str.maketrans(
    _pairs("w=ɰʷ ʍ=ɰʷ̥ ɥ=jʷ \u0334=ˠ ɮ=l ɺ=ɾ ɕ=ʃʲ ʑ=ʒʲ ɧ=xʷ ɚ=ə˞ ɝ=ə˞ g=ɡ ɓ=b ɗ=d ʄ=ɟ ɠ=ɡ ʛ=ɢ ʘ=p ǀ=t̪ ǃ=t ǂ=c ǁ=t")
)
#: With the additions of TIMIT and Buckeye.
ARPABET = _pairs(
    "AA=ɑ AE=æ AH=ʌ AO=ɔ AW=aʊ AY=ɑɪ EH=ɛ ER=ɝ EY=eɪ̝ IH=ɪ IY=i OW=o̞ʊ̹ OY=ɔɪ UH=ʊ̜ UW=ʉ̠ AH0=ə AX=ə AXR=ɚ AX-H=ə̥ IX=ᵻ UX=ʉ "
    "P=p B=b T=t D=d K=k G=ɡ CH=tʃ JH=dʒ F=f V=v TH=θ DH=ð S=s Z=z SH=ʃ ZH=ʒ HH=h HV=ɦ M=m N=n NG=ŋ L=ɫ R=ɹ W=w Y=j "
    "WH=ʍ DX=ɾ NX=ɾ̃ Q=ʔ TQ=ʔ EL=ɫ EM=m EN=n ENG=ŋ PCL=p̚ BCL=b̚ TCL=t̚ DCL=d̚ KCL=k̚ GCL=ɡ̚"
)
_XSAMPA = _pairs(
    r"A=ɑ B=β C=ç D=ð E=ɛ F=ɱ G=ɣ H=ɥ I=ɪ J=ɲ K=ɬ L=ʎ M=ɯ N=ŋ O=ɔ P=ʋ Q=ɒ R=ʁ S=ʃ T=θ U=ʊ V=ʌ W=ʍ X=χ Y=ʏ Z=ʒ "
    r"@=ə {=æ }=ʉ &=ɶ 1=ɨ 2=ø 3=ɜ 4=ɾ 5=ɫ 6=ɐ 7=ɤ 8=ɵ 9=œ ?=ʔ ~=̃ '=ʲ `=˞ t`=ʈ d`=ɖ n`=ɳ s`=ʂ z`=ʐ l`=ɭ r`=ɽ r\`=ɻ "
    r"r\=ɹ h\=ɦ j\=ʝ l\=ɺ p\=ɸ s\=ɕ v\=ʋ x\=ɧ z\=ʑ B\=ʙ G\=ɢ H\=ʜ I\=ᵻ J\=ɟ K\=ɮ L\=ʟ M\=ɰ N\=ɴ O\=ʘ R\=ʀ U\=ᵿ X\=ħ "
    r"@\=ɘ 3\=ɞ ?\=ʕ <\=ʢ >\=ʡ |\=ǀ !\=ǃ _0=̥ _v=̬ _h=ʰ _w=ʷ _j=ʲ _G=ˠ _?\=ˤ _d=̪ _~=̃ _}=̚ _t=̤ _k=̰ _r=̝ _o=̞ _+=̟ _-=̠ "
    r"_O=̹ _c=̜"
)
_XSAMPA_SYMBOL = re.compile("|".join(map(re.escape, sorted(_XSAMPA, key=len, reverse=True))) + r"|_[^a-z]|_[aelmnqx]")
_TONE_NUMBER = re.compile(r"(?<=[a-z])[1-5]+$|(?<=[^\x00-\x7f])\d+$")
MOST_SEGMENTS = 3  # as in a triphthong; a longer label is a word


def segments_by_label(labels: Collection[str]) -> dict[str, tuple[Segment, ...]]:
    """The sounds of each label of a transcription. If its capitals are ARPAbet's, other labels may be in the IPA."""
    capitals = {label for label in labels if label.isascii() and label.isupper()}
    # X-SAMPA has capitals too, but is all ASCII.
    if not all(map(str.isascii, labels)) and capitals and is_arpabet(capitals):
        return {label: segments(label, label in capitals) for label in labels}
    arpabet = is_arpabet(labels)
    return {label: segments(label, arpabet) for label in labels}


def is_arpabet(labels: Iterable[str]) -> bool:
    """Whether a transcription is in ARPAbet. It is judged whole, since S, N or y is another sound elsewhere."""
    phones = {without_place(label.strip()) for label in labels if not is_pause(label)}
    known = {phone for phone in phones if _from_arpabet(phone)}
    others = sum(bool(segments(phone, False)) for phone in phones - known)
    clear = sum(len(phone) > 1 for phone in known)
    return clear > others or (not others and all(phone.isupper() for phone in known))


@lru_cache(maxsize=4096)
def segments(label: str, arpabet: bool) -> tuple[Segment, ...]:
    """The sounds in one phone's label, such as two for an affricate; none if it is unknown or a pause."""
    if is_pause(label):
        return ()
    label = without_place(label.strip())
    spelled = _from_arpabet(label) if arpabet else _from_xsampa(_TONE_NUMBER.sub("", label))
    # Decomposing parts a letter from its accents, but ç is a letter of its own.
    spelled = (
        unicodedata.normalize("NFD", ipa.replace_substitutes(spelled)).replace("c\u0327", "\xe7").translate(_RESPELLED)
    )
    found: list[Segment] = []
    for symbol in spelled:
        if symbol in LETTERS:
            found.append(LETTERS[symbol])
        elif unicodedata.category(symbol) in ("Ll", "Lu", "Lo") or symbol in "<\\":
            return ()
        elif found:
            found[-1] = found[-1]._replace(marks=found[-1].marks + symbol)
    return tuple(found) if len(found) <= MOST_SEGMENTS else ()


def _from_arpabet(label: str) -> str:
    name = label.upper()
    plain = name.rstrip("0123")
    if len(plain) == 3 and plain.endswith("N") and plain[0] in "AEIOU" and plain[:2] in ARPABET:
        return "".join(letter + "̃" for letter in ARPABET[plain[:2]])  # a nasal vowel of Buckeye's
    return ARPABET.get(name) or ARPABET.get(plain, "")


def _from_xsampa(label: str) -> str:
    """X-SAMPA's lower-case letters are the IPA's own, so a label in the IPA passes through."""
    if label.lower() == "spn":  # Kaldi's unknown word
        return ""
    return _XSAMPA_SYMBOL.sub(lambda symbol: _XSAMPA.get(symbol[0], ""), label) if label.isascii() else label
