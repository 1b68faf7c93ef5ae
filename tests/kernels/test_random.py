import numba
import numpy as np
import pytest
from scipy import stats

from statespeech.kernels import random
from statespeech.kernels._numba.simd import load, store

# Counter, key and output of Philox4x32-7, from the known-answer file of Random123 (D. E. Shaw Research).
KNOWN_ANSWERS = [
    ([0] * 4, [0] * 2, [0x5F6FB709, 0x0D893F64, 0x4F121F81, 0x4F730A48]),
    ([0xFFFFFFFF] * 4, [0xFFFFFFFF] * 2, [0x5207DDC2, 0x45165E59, 0x4D8EE751, 0x8C52F662]),
    (
        [0x243F6A88, 0x85A308D3, 0x13198A2E, 0x03707344],
        [0xA4093822, 0x299F31D0],
        [0x4DFCCABA, 0x190A87F0, 0xC47362BA, 0xB6B5242A],
    ),
]


@numba.njit
def philox_in_place(words, key):
    result = random.philox((load(words, 0, 0), load(words, 1, 0), load(words, 2, 0), load(words, 3, 0)), key)
    for row in range(4):
        store(words, row, 0, result[row])


@numba.njit
def transform(words, out):
    for lane in range(0, words.shape[1], 16):
        across, up = random.direction_of(load(words, 0, lane))
        store(out, 0, lane, random.radius_of(load(words, 0, lane)))
        store(out, 1, lane, across)
        store(out, 2, lane, up)


@numba.njit
def read(source, step, stream, position, count):
    random.seek(source, step, stream, position)
    return random.draw(source, 1, count)[0].copy()


def normals(count, key=1, step=0, stream=0, position=0):
    return read(random.Normals(key=key, most=count), step, stream, position, count)


@pytest.mark.parametrize(("counter", "key", "expected"), KNOWN_ANSWERS)
def test_philox_gives_its_published_answers(counter, key, expected):
    words = np.repeat(np.array(counter, np.uint64)[:, None], 8, axis=1)
    philox_in_place(words, np.array(key, np.uint32).view(np.int64)[0])
    assert (expected == words.T & 0xFFFFFFFF).all()


def test_box_muller_is_accurate_from_the_centre_to_the_last_word_of_the_tail():
    words = np.r_[np.arange(4096), 2**31 - 1 - np.arange(4096), np.random.default_rng(0).integers(2**31, size=2**16)]
    out = np.empty((3, len(words)))
    transform(words.astype(np.int32)[None], out)
    np.testing.assert_allclose(out[0] ** 2, -np.log((words + 0.5) / 2**31), rtol=1e-6, atol=1e-7)
    angle = np.pi / 4 - words * np.pi / 2**33
    np.testing.assert_allclose(out[1:] / 2**0.5, [np.cos(angle), np.sin(angle) * (-1) ** (words % 2)], atol=3e-7)


def test_normals_have_the_right_law_far_into_both_tails():
    edges = np.r_[-np.inf, np.arange(-5, 5.1, 0.25), np.inf]
    counts = sum(np.histogram(normals(2**21, stream=stream), edges)[0] for stream in range(16))
    assert counts[0] > 0 and counts[-1] > 0
    assert stats.chisquare(counts, counts.sum() * np.diff(stats.norm.cdf(edges))).pvalue > 1e-3


def test_neighbouring_keys_steps_streams_and_positions_are_independent():
    count = 2**18
    places = [{}, {"key": 2}, {"step": 1}, {"step": 2**32}, {"stream": 1}, {"position": 2**36}]
    places += [{"position": lag} for lag in (1, 2, 16, 32, 1024)]
    draws = np.array([normals(count, **place) for place in places])
    correlations = np.corrcoef(np.r_[draws, draws**2])
    place = np.arange(len(correlations)) % len(places)
    assert np.abs(correlations[place[:, None] != place]).max() < 4 / count**0.5


def test_a_draw_depends_only_on_its_address():
    for position in (45, 1000, 1024, 2500):
        np.testing.assert_array_equal(normals(70, position=position), normals(3000)[position : position + 70])


def test_each_purpose_has_its_own_stream():
    assert random.key_for(0, "a") != random.key_for(0, "b") != random.key_for(1, "b")
    assert random.generator_for(0, "a").random() == random.generator_for(0, "a").random()
    assert random.generator_for(0, "a").random() != random.generator_for(0, "b").random()


def test_a_stretch_is_numpy_s_sfc64_seeded_by_philox():
    key, step, stream, stretch, lane = 77, 5, 9, 3, 2
    seeds = np.zeros((2, 4, 8), np.uint64)
    for half, words in enumerate(seeds):
        words[0], words[1], words[2] = 8 * (2 * stretch + half) + np.arange(8), step, stream
        philox_in_place(words, key)
    peer, state = np.random.SFC64(), seeds[:, :, lane].astype(np.uint32).view(np.uint64).ravel()
    peer.state = peer.state | {"state": {"state": state}}
    radii, angles = peer.random_raw((32, 2, 1)).view(np.int32).transpose(1, 0, 2)
    lengths = np.sqrt(-2 * np.log(((radii & 0x7FFFFFFF) + 0.5) / 2**31)) * np.sign(radii)
    expected = lengths * np.cos(np.pi / 4 - angles * np.pi / 2**33)
    found = normals(1024, key, step, stream, 1024 * stretch).reshape(32, 32)[:, 2 * lane : 2 * lane + 2]
    np.testing.assert_allclose(found, expected, atol=1e-5)
