"""What is written one way and said another, where the CMU dictionary lacks it or gives only some of its readings."""

#: Each reading is words, and a letter with a full stop is that letter's name.
ABBREVIATIONS = {
    "dr": "doctor|drive",
    "st": "saint|street",
    "mt": "mount",
    "ft": "feet|foot|fort",
    "rd": "road",
    "blvd": "boulevard",
    "sr": "senior",
    "sgt": "sergeant",
    "lt": "lieutenant",
    "capt": "captain",
    "dept": "department",
    "govt": "government",
    "approx": "approximately",
    "vs": "versus",
    "e.g": "e. g.|for example",
    "i.e": "i. e.|that is",
    "lb": "pounds|pound",
    "lbs": "pounds",
    "km": "kilometers|kilometer",
    "cm": "centimeters|centimeter",
    "kg": "kilograms|kilogram|kilos",
    "mg": "milligrams|milligram",
    "ml": "milliliters|milliliter",
    "hz": "hertz",
    "khz": "kilohertz",
    "mph": "miles per hour|miles an hour",
    "&": "and",
    "%": "percent",
    "+": "plus",
    "=": "equals",
    "×": "times|by",
    "@": "at",
    "#": "number|hashtag",
    "°": "degrees|degree",
    "¢": "cents|cent",
    "$": "dollars|dollar",
    "£": "pounds|pound",
    "€": "euros|euro",
    "¥": "yen",
}
#: These are words or names too, so they are expanded only before a full stop.
WITH_FULL_STOP = {
    **{"jan": "january", "feb": "february", "mar": "march", "apr": "april", "aug": "august", "sep": "september"},
    **{"sept": "september", "oct": "october", "nov": "november", "dec": "december"},
    **{"gen": "general", "col": "colonel", "rev": "reverend", "gov": "governor", "sen": "senator", "hon": "honorable"},
    **{"ave": "avenue", "fig": "figure", "vol": "volume", "oz": "ounces|ounce", "v": "versus"},
}
#: And these only after a number.
UNITS = {
    **{"m": "meters|million", "mm": "millimeters", "g": "grams", "s": "seconds", "ms": "milliseconds"},
    **{"am": "a. m.", "oz": "ounces", "min": "minutes", "x": "times|by", "c": "celsius", "f": "fahrenheit"},
}
#: Hesitations and backchannels, by a pattern for their spellings, in phones.
FILLERS = {
    r"u+h*m+": "AH1 M",
    r"u+h+": "AH1",
    r"e+r+m+": "ER1 M|AH1 M|EH1 M",
    r"mm+": "M",
    r"h+m+": "HH M|M",
    r"m+-?h+m+": "M HH M|AH0 M HH AH1 M",
    r"m+-m+": "M M",
    r"uh-?huh": "AH0 HH AH1",
    r"a+h+": "AA1",
    r"oh+": "OW1",
    r"s+h+": "SH",
}
