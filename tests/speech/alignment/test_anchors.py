from itertools import combinations, pairwise

import numpy as np
import pytest

from statespeech.speech.alignment.anchors import _longest_rising


@pytest.mark.parametrize("seed", range(20))
def test_the_longest_rising_subsequence_is_as_long_as_a_search_of_all_finds(seed):
    pairs = list(enumerate(np.random.default_rng(seed).integers(8, size=9).tolist()))
    subsequences = (chosen for count in range(10) for chosen in combinations(pairs, count))
    rising = [chosen for chosen in subsequences if all(a[1] < b[1] for a, b in pairwise(chosen))]
    found = tuple(_longest_rising(pairs))
    assert found in rising and len(found) == len(rising[-1])
