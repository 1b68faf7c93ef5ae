import numpy as np
import pytest

from statespeech.speech import Token, measure_tokens, rank_doubtful
from tests.speech.tracks import ramp


def token(start, end, label="a"):
    return Token("Ana", "phones", "", label, start, end)


def test_a_token_is_measured_on_the_track():
    (row,) = measure_tokens(ramp(), [token(0.103, 0.303)], pitch=np.full(100, 123.0))
    assert [row[f"F2_{percent}"] for percent in (20, 35, 50, 65, 80)] == [1514.3, 1517.3, 1520.3, 1523.3, 1526.3]
    assert (row["F3_50_sd"], row["pitch"], row["length_cm"], row["status"]) == (30, 123, 16, "ok")
    assert (row["constriction_place_cm"], row["constriction_area_cm2"]) == (4.4, 0.5)


@pytest.mark.parametrize(
    ("start", "end", "status", "measured"),
    [
        (0.1, 0.104, "ok", 5),
        (0.2, 0.2, "ok", 5),
        (0.9, 1.0, "ok", 5),
        (0.5, 0.6, "unvoiced", 0),
        (0.4, 0.56, "partly unvoiced", 3),
        (0.9, 1.2, "partly outside the audio", 1),
        (1.5, 1.6, "outside the audio", 0),
        (-0.3, -0.1, "outside the audio", 0),
    ],
)
def test_every_token_gets_a_row_that_says_what_was_measured(start, end, status, measured):
    (row,) = measure_tokens(ramp(unvoiced=slice(50, 60)), [token(start, end)], pitch=np.full(100, np.nan))
    assert row["status"] == status
    assert sum(np.isfinite(row[f"F1_{percent}"]) for percent in (20, 35, 50, 65, 80)) == measured


def test_doubtful_tokens_are_ranked_with_their_reasons():
    track = ramp(200)
    track.formants[20:40, 1] *= 2
    track.formant_std[60:80, 0] = 100
    track.formants[111:120, 2] *= 1.2
    track.clipped[150] = True
    rows = measure_tokens(track, [token(k / 5, (k + 1) / 5) for k in range(10)])
    rank_doubtful(rows)
    ranked = sorted((row["check_rank"], k, row["doubt_reason"]) for k, row in enumerate(rows) if row["check_rank"] > 0)
    reasons = [(1, "F2 is unusual for this speaker and label"), (3, "F1 is uncertain"), (5, "F3 jumps"), (7, "clipped")]
    assert [entry[1:] for entry in ranked] == reasons


def test_a_vowel_that_is_partly_unvoiced_is_ranked_and_a_consonant_is_not():
    rows = measure_tokens(ramp(unvoiced=slice(50, 60)), [token(0.4, 0.56, "z"), token(0.4, 0.56, "a")])
    rank_doubtful(rows)
    np.testing.assert_equal([row["check_rank"] for row in rows], [np.nan, 1])
