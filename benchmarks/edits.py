"""Levenshtein's distance, by which phone errors are counted."""

from collections.abc import Sequence


def edit_distance(said: Sequence[str], heard: Sequence[str]) -> int:
    row = list(range(len(heard) + 1))
    for i, label in enumerate(said, 1):
        above, row = row, [i]
        for j, other in enumerate(heard):
            row.append(min(above[j] + (label != other), above[j + 1] + 1, row[j] + 1))
    return row[-1]
