"""Tell vowels, consonants and pauses by their labels in ARPAbet, IPA and X-SAMPA."""

import re
import unicodedata
from collections.abc import Iterable
from functools import cache

from ipatok import ipa

# With the additions of TIMIT and Buckeye, which marks a nasal vowel with n.
ARPABET_VOWEL = re.compile(r"(?:A[AEHOWXY]|AXR|AX-H|E[HRY]|I[HXY]|O[WY]|U[HWX])N?[0-3]?", re.IGNORECASE)
ARPABET_CONSONANT = re.compile(
    r"[BDFGKLMNPQRSTVWYZ]|[CDHJSTWZ]H|[BDGKPT]CL|[DN]X|E?NG|E[LMN]|HV|TQ|SPN|<UNK>", re.IGNORECASE
)
PAUSE = re.compile(
    r"[<\[{!]?(?:sil|silence|sp|sl|pause|pau|h#|epi|eps|nib|noise|vocnoise|laugh|laughter|iver|nsn|ns|lg|ls|br|cg"
    r"|[be]_trans)[>\]}]?|<p:?>|[\s_#.*-]*",
    re.IGNORECASE,
)
TONE_LETTER = re.compile("[˥-˩]")
SOMETIMES_CONSONANTS = {"y", "Q"}  # in pinyin and most spellings, and in German SAMPA
KALDI_PLACE = re.compile(r"_[BIES]$")
XSAMPA_MARK = re.compile(r"(?<=.)_[^\s]\\?|(?<=[aeiouAEIOU])[45]$")  # the second is the number of a tone
XSAMPA_VOWELS = "AEIMOQUVY@{}&1236789"  # those that are not IPA's letters too
OFF_THE_CHART = "ᵻᵿɿʅʮʯᴀᴇα"
GLIDES = "jwJWɥɰɹʔ"  # may stand beside a vowel in one label
# What stands for each of Praat's backslash trigraphs here: any vowel, glide or other consonant, or nothing for a mark.
TRIGRAPHS = {
    name: stand_in
    for stand_in, names in {
        "a": "ab ae ao as at ay ct ef ep er e- hs ic id ir i- kb mt oe o- o/ rh sr sw u- vt yc Oe",
        "j": "ht ml rt ?g",
        "t": "9e 9- bc bf b^ cc cf ci c, dh d. d^ ff fh f. gc gf gs g^ hc hj h- h^ jc j- j^ lc lz l- l. l~ mj nc "
        "ng nj n. rc ri rl r. sh s. tf ts tS t. vs wt yt zc zh z. G^ O. ?- |1 |2 |-",
    }.items()
    for name in names.split()
} | {letter + accent: "a" for letter in "aeiouyAEIOUY" for accent in "\"'^`~;:"}
TRIGRAPH_MARK = r"0[v^]|[3cnDNTU+:|~-]v|[vNT:'`~^-]\^|\^.|T[()]|'[12]|[:.]f|~<|hr|li|cn|ap|_u"
TRIGRAPH = re.compile(rf"\\({'|'.join(map(re.escape, TRIGRAPHS))}|{TRIGRAPH_MARK})")


def vowels_among(labels: Iterable[str]) -> set[str]:
    """Those of a transcription's labels that are vowels or diphthongs.

    The labels are judged together because M, Q, V, Y and y are consonants in ARPAbet and vowels elsewhere.
    """
    phones = {label: without_place(label) for label in set(labels) if not is_pause(label)}
    clear = [phone for phone in phones.values() if len(phone) > 1 and _is_arpabet(phone)]
    others = sum(_is_vowel(phone) and not _is_arpabet(phone) for phone in phones.values())

    def is_arpabet_consonant(phone: str) -> bool:
        alike = sum(other.isupper() == phone.isupper() for other in clear)
        return bool(ARPABET_CONSONANT.fullmatch(phone)) and alike > others

    return {label for label, phone in phones.items() if _is_vowel(phone) and not is_arpabet_consonant(phone)}


def is_known(label: str) -> bool:
    """Whether a label is a vowel, a consonant or a pause in any of the alphabets."""
    phone = without_place(label)
    letters = _letters(phone)
    is_consonant = 0 < len(letters) <= 3 and all(map(_is_consonant_letter, letters))
    is_consonant &= not TONE_LETTER.search(phone)  # with a tone it stands for a vowel, as in Mandarin
    return is_consonant or is_pause(label) or _is_arpabet(phone) or _is_vowel(phone)


@cache
def is_pause(label: str) -> bool:
    """Whether a label marks silence, or a sound that is not speech."""
    return bool(PAUSE.fullmatch(without_place(label)))


def composed(text: str) -> str:
    """Text in the one Unicode form in which equal-looking labels and file names compare equal."""
    return unicodedata.normalize("NFC", text)


def without_place(label: str) -> str:
    """A phone without the suffix by which Kaldi gives its place in the word."""
    return KALDI_PLACE.sub("", label)


def _is_arpabet(phone: str) -> bool:
    return bool(ARPABET_VOWEL.fullmatch(phone) or ARPABET_CONSONANT.fullmatch(phone))


@cache
def _is_vowel(phone: str) -> bool:
    core = [letter for letter in _letters(phone) if letter not in GLIDES]
    return bool(ARPABET_VOWEL.fullmatch(phone)) or (0 < len(core) <= 4 and all(map(_is_vowel_letter, core)))


def _letters(phone: str) -> str:
    """Without the marks of stress, length, tone and quality."""
    phone = TRIGRAPH.sub(lambda match: TRIGRAPHS.get(match[1], ""), phone)
    phone = XSAMPA_MARK.sub("", phone).replace("M\\", "ɰ").replace("r\\", "ɹ")
    phone = unicodedata.normalize("NFD", ipa.replace_substitutes(phone))
    return "".join(c for c in phone if unicodedata.category(c) in ("Ll", "Lu", "Lo", "Nd") or c in XSAMPA_VOWELS)


def _is_vowel_letter(letter: str) -> bool:
    return ipa.is_vowel(letter) or letter in XSAMPA_VOWELS + OFF_THE_CHART


def _is_consonant_letter(letter: str) -> bool:
    return (ipa.is_letter(letter) or letter.isascii()) and not _is_vowel_letter(letter)
