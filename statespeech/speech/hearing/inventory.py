"""The regimes of the speech model: three stages of each English phone, and of a pause."""

PAUSE = "sil"
VOWELS = ("AA", "AE", "AH", "AO", "AW", "AY", "EH", "ER", "EY", "IH", "IY", "OW", "OY", "UH", "UW")
STOPS = ("P", "B", "T", "D", "K", "G", "CH", "JH")
FRICATIVES = ("F", "V", "TH", "DH", "S", "Z", "SH", "ZH", "HH")
NASALS = ("M", "N", "NG")
APPROXIMANTS = ("L", "R", "W", "Y")
PHONES = (PAUSE, *VOWELS, *STOPS, *FRICATIVES, *NASALS, *APPROXIMANTS)
STAGES = 3  # regime number STAGES · phone + stage; a stop's last is its release
REGIMES = STAGES * len(PHONES)
