"""Print a table of numbers as CSV. Python's own formatting takes half as long as tracking does."""

import numpy as np

from statespeech.kernels import kernel

DIGITS = 18  # the most that an integer holds
ZERO, POINT, MINUS, COMMA, NEWLINE = b"0.-,\n"


def comma_separated(table: np.ndarray, decimals: list[int]) -> str:
    """A line for each row, with each column to its number of decimals. NaN and over 18 digits give empty cells."""
    text = np.empty(table.size * (DIGITS + 3), np.uint8)
    start = _print(np.ascontiguousarray(table * 10.0 ** np.array(decimals)), np.array(decimals), text)
    return text[start:].tobytes().decode()


@kernel
def _print(scaled: np.ndarray, decimals: np.ndarray, text: np.ndarray) -> int:
    """Fill `text` from its end, since the last digit of a number comes first, and return where it starts."""
    at = len(text)
    ten = np.uint64(10)
    for row in range(len(scaled) - 1, -1, -1):
        for column in range(len(decimals) - 1, -1, -1):
            at -= 1
            text[at] = COMMA if column < len(decimals) - 1 else NEWLINE
            value = np.rint(scaled[row, column])
            if not abs(value) < 10.0**DIGITS:
                continue
            rest, place = np.uint64(abs(value)), 0
            while rest or place <= decimals[column]:
                if place and place == decimals[column]:
                    at -= 1
                    text[at] = POINT
                at -= 1
                text[at] = ZERO + rest % ten
                rest, place = rest // ten, place + 1
            if value < 0:
                at -= 1
                text[at] = MINUS
    return at
