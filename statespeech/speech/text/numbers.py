"""The ways in which English speakers read a number aloud, likeliest first."""

import re

SMALL = (
    *("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten", "eleven", "twelve"),
    *("thirteen", "fourteen", "fifteen", "sixteen", "seventeen", "eighteen", "nineteen"),
)
TENS = ("twenty", "thirty", "forty", "fifty", "sixty", "seventy", "eighty", "ninety")
SCALES = {10**12: "trillion", 10**9: "billion", 10**6: "million", 1000: "thousand", 100: "hundred"}
ORDINALS = {"one": "first", "two": "second", "three": "third", "five": "fifth", "eight": "eighth", "nine": "ninth"}
ORDINALS |= {"twelve": "twelfth"} | {ten: ten[:-1] + "ieth" for ten in TENS}
CURRENCIES = {"$": "dollar cent cents", "£": "pound penny pence", "€": "euro cent cents", "¥": "yen sen sen"}
MULTIPLES = {"k": "thousand", "m": "million", "b": "billion", "bn": "billion"}
MONTHS = "january february march april may june july august september october november december"
ROMAN = {"i": 1, "v": 5, "x": 10, "l": 50}
LONGEST = 15  # digits that are read as a quantity

INTEGER = r"(?:\d{1,3}(?:,\d{3})+|\d+)"
DECIMAL = rf"(?:{INTEGER}?\.\d+|{INTEGER})"


def number_readings(token: str) -> list[str]:
    """Each reading as words with spaces between them; none if the token is not a number."""
    for pattern, read in FORMS:
        if match := re.fullmatch(pattern, token):
            return list(dict.fromkeys(read(*match.groups())))
    return []


def roman_readings(token: str) -> list[str]:
    """As in "chapter IV" and "Henry VIII"."""
    if len(token) < 2 or not re.fullmatch(r"(xl|l?x{0,3})(ix|iv|v?i{0,3})", token):
        return []
    values = [ROMAN[letter] for letter in token]
    words = cardinal(sum(-value if value < after else value for value, after in zip(values, [*values[1:], 0])))
    return [words, f"the {_as_ordinal(words)}", _as_ordinal(words)]


def cardinal(number: int, conjunction: str = "") -> str:
    """With `conjunction`, "and ", before the tens and units."""
    for scale, name in SCALES.items():
        if number >= scale:
            count, rest = divmod(number, scale)
            tail = f" {conjunction if rest < 100 else ''}{cardinal(rest, conjunction)}" if rest else ""
            return f"{cardinal(count, conjunction)} {name}{tail}"
    if number < 20:
        return SMALL[number]
    tens, units = divmod(number, 10)
    return TENS[tens - 2] + (f" {SMALL[units]}" if units else "")


def _quantity(written: str) -> list[str]:
    digits = written.replace(",", "")
    if len(digits) > LONGEST:
        return _digit_by_digit(digits)
    number = int(digits)
    readings = [cardinal(number), cardinal(number, "and ")]
    readings += [re.sub(r"^one (?=\w)", "a ", reading) for reading in reversed(readings)]
    if 1000 < number < 10000 and number % 1000 >= 100:
        hundreds, rest = divmod(number, 100)
        readings.append(f"{cardinal(hundreds)} hundred" + (f" and {cardinal(rest)}" if rest else ""))
    return list(dict.fromkeys(readings))


def _digit_by_digit(digits: str) -> list[str]:
    words = " ".join(SMALL[int(digit)] for digit in digits if digit.isdigit())
    return list(dict.fromkeys([words, words.replace("zero", "oh")]))


def _in_pairs(leading: int, last_two: int) -> str:
    """As years and times are read."""
    if last_two == 0:
        return f"{cardinal(leading)} hundred"
    return f"{cardinal(leading)} {'oh ' if last_two < 10 else ''}{cardinal(last_two)}"


def _integer(digits: str) -> list[str]:
    if digits.startswith("0"):
        return _digit_by_digit(digits) + _quantity(digits)
    readings = _quantity(digits)
    if len(digits) in (3, 4) and (number := int(digits)) % 1000:
        is_year = 1100 <= number < 2000 or 2010 <= number < 2100
        readings.insert(0 if is_year else len(readings), _in_pairs(*divmod(number, 100)))
    return readings + _digit_by_digit(digits)


def _decimal(written: str) -> list[str]:
    whole, _, fraction = written.partition(".")
    if not fraction:
        return _quantity(whole)
    before = _quantity(whole) if whole.strip("0") else ["zero", "", "oh", "nought"]
    after = _digit_by_digit(fraction) + (_quantity(fraction) if re.fullmatch(r"[1-9]\d", fraction) else [])
    return [f"{first} point {second}".strip() for second in after for first in before]


def _as_ordinal(words: str) -> str:
    last = words.split()[-1]
    return words.removesuffix(last) + ORDINALS.get(last, last + "th")


def _ordinal(written: str) -> list[str]:
    return [_as_ordinal(words) for words in _quantity(written)]


def _decade(digits: str) -> list[str]:
    return [f"{words}'s" for words in _integer(digits)[:2]]


def _time(hours: str, minutes: str) -> list[str]:
    hour, minute = int(hours), int(minutes)
    if minute == 0:
        return [f"{cardinal(hour)} o'clock", cardinal(hour), _in_pairs(hour, 0)]
    past = {15: "quarter", 30: "half"}.get(minute, cardinal(minute))
    return [_in_pairs(hour, minute), f"{cardinal(hour)} {cardinal(minute)}", f"{past} past {cardinal(hour)}"]


def _money(symbol: str, amount: str, multiple: str | None) -> list[str]:
    unit, cent, cents = CURRENCIES[symbol].split()
    units = unit if unit == "yen" else unit + "s"
    if multiple:
        scale = MULTIPLES.get(multiple, multiple)
        return [f"{words} {scale} {name}" for name in (units, unit, "") for words in _decimal(amount)]
    whole, _, fraction = amount.partition(".")
    if len(fraction) not in (0, 2):
        return [f"{words} {units}" for words in _decimal(amount)]
    counts = _quantity(whole or "0")
    names = [unit] if whole == "1" else [units, unit]  # "a five dollar bill"
    sums = [f"{count} {name}" for name in names for count in counts] + (["a " + unit] if whole == "1" else [])
    if not int(fraction or "0"):
        return [*sums, counts[0]]
    change = cardinal(int(fraction))
    coins = f"{change} {cent if fraction == '01' else cents}"
    if not whole.strip("0"):
        return [coins]
    return [
        f"{sums[0]} and {coins}",
        f"{counts[0]} {change}",
        *(f"{words} {change}" for words in sums),
        f"{sums[0]} {coins}",
    ]


def _fraction(whole: str | None, above: str, below: str) -> list[str]:
    top, bottom = cardinal(int(above)), cardinal(int(below))
    part = {"2": "half", "4": "quarter"}.get(below, _as_ordinal(bottom))
    readings = [f"a {part}", f"one {part}", part] if above == "1" else [f"{top} {part}'s"]
    if whole:
        return [f"{_quantity(whole)[0]} and {reading}" for reading in readings]
    return [*readings, f"{top} {bottom}", f"{top} over {bottom}", f"{top} out of {bottom}"]


def _date(first: str, second: str, year: str) -> list[str]:
    """The month may come first or second."""
    in_year = _integer(year)[0]
    readings = [f"{cardinal(int(first))} {cardinal(int(second))} {in_year}"]
    for month, day in (first, second), (second, first):
        if 1 <= int(month) <= 12:
            name, nth = MONTHS.split()[int(month) - 1], _ordinal(day)[0]
            readings += [f"{name} {nth} {in_year}", f"the {nth} of {name} {in_year}"]
    return readings


def _range(first: str, second: str) -> list[str]:
    """Or a score, or a telephone number."""
    start, end = _integer(first)[0], _integer(second)[0]
    return [f"{start} to {end}", f"{start} {end}", *_digit_by_digit(first + second)]


def _negative(token: str) -> list[str]:
    return [f"{sign}{words}" for words in number_readings(token) for sign in ("minus ", "negative ", "")]


FORMS: tuple = (
    (r"(\d+)", _integer),
    (rf"({DECIMAL})", _decimal),
    (rf"({INTEGER})(?:st|nd|rd|th)", _ordinal),
    (r"(\d+)'?s", _decade),
    (r"(\d\d?):([0-5]\d)", _time),
    (rf"([$£€¥])({DECIMAL})(?:\s*([mb]illion|trillion|thousand|bn|[kmb]))?", _money),
    (rf"({DECIMAL})([$£€¥])", lambda amount, symbol: _money(symbol, amount, None)),
    (r"(?:(\d+) )?(\d{1,3})/(\d{1,3})", _fraction),
    (r"(\d\d?)[/.-](\d\d?)[/.-](\d\d|\d{4})", _date),
    (r"(\d+)[-–](\d+)", _range),
    (r"(\d+(?:-\d+){2,})", _digit_by_digit),
    (r"-(.+)", _negative),
)
