import csv

import numpy as np
import pytest

import statespeech as ss
from statespeech import speech
from statespeech.speech.acoustics import tube
from statespeech.speech.training import voices

QUICK = {"hidden": [(), (12,)], "steps": 1000}


def two_tubes(parameters):
    """The areas of the back and the front half, in cm²."""
    return np.repeat(parameters, 4, axis=-1)


def held(parameters):
    """Half a second of one shape in a plain voice."""
    frequency, bandwidth = tube.resonances(two_tubes(parameters), 17.5, count=8)
    pulses, _ = voices.glottal_source(np.full((1, 2), 110.0), 8000, np.random.default_rng(1))
    return voices.resonate(pulses, frequency[None, None], bandwidth[None, None] + 20)[0]


@pytest.fixture(scope="module")
def examples():
    return np.random.default_rng(0).uniform([0.7, 2.9], [6.0, 3.1], (2000, 2))


@pytest.fixture(scope="module")
def model_file(examples, tmp_path_factory):
    path = tmp_path_factory.mktemp("models") / "two tubes"
    speech.train_model(path, examples, areas=two_tubes(examples), **QUICK)
    return path


@pytest.mark.parametrize("back", [1.0, 4.5])
def test_a_model_of_a_users_geometry_recovers_its_parameters_areas_and_formants(model_file, back, tmp_path):
    shape = np.array([back, 3.0])
    result = speech.track(held(shape), 16_000, model=model_file)
    np.testing.assert_allclose(result.parameters[25], shape, rtol=0.25)
    np.testing.assert_allclose(result.areas[25], two_tubes(shape), rtol=0.25)
    np.testing.assert_allclose(result.formants[25], tube.resonances(two_tubes(shape), 17.5)[0], rtol=0.05)
    speech.write_frames(result, tmp_path / "frames.csv")
    with open(tmp_path / "frames.csv") as file:
        assert float(list(csv.DictReader(file))[25]["parameter_1"]) == pytest.approx(result.parameters[25, 0], 1e-5)


def test_sounds_with_gaps_and_no_geometry_give_parameters_in_the_users_units_and_the_users_cost(examples, tmp_path):
    sounds, metres = voices.frames(two_tubes(examples), 17.5, np.random.default_rng(0), size=500), examples * 1e-4
    sounds[5], metres[7, 0] = 0, np.nan
    settings = {"k": 0.25, "a1": -1.2, "a2": 0.3, "drive": 0.1}
    model = speech.train_model(tmp_path / "mine.npz", metres, sounds=sounds, **settings, **QUICK)
    result = speech.track(held(np.array([1.5, 3.0])), 16_000, model=model)
    assert result.parameters[25, 0] == pytest.approx(1.5e-4, rel=0.3)
    assert np.isnan(result.formants).all() and np.isnan(result.areas).all() and "voiced" in repr(result)
    ours, theirs = (
        ss.simulate(one, np.arange(5), seed=0).y
        for one in (model.model, model.model.replace(**speech.richards_cost(2, **settings, start_std=0.5)))
    )
    np.testing.assert_allclose(ours, theirs, atol=1e-12)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"areas": None}, "how the examples sound"),
        ({"areas": np.ones((9, 8))}, r"areas has shape \(9, 8\)"),
        ({"areas": np.zeros((2000, 8))}, "positive"),
        ({"length": np.ones(3)}, "length has shape"),
        ({"parameters": np.ones((2000, 2))}, "Column 0"),
        ({"cepstra": np.full((2000, 10), np.nan)}, "but has 0"),
        ({"cepstra": np.ones((2000, 10))}, "hardly differ"),
        ({"sounds": np.ones((2000, 100))}, "400 samples"),
        ({"hidden": (30, 30)}, "each network's layers"),
        ({"k": -1}, "k must"),
        ({"drive": [0.1, 0]}, "drive must"),
        ({"steps": 0}, "steps must"),
    ],
)
def test_bad_examples_are_refused_before_training_and_the_old_file_stays(examples, change, cause, tmp_path):
    (path := tmp_path / "mine.npz").write_text("old")
    with pytest.raises(ValueError, match=cause):
        speech.train_model(path, **{"parameters": examples, "areas": two_tubes(examples)} | change)
    assert path.read_text() == "old"


def damaged(content, count):
    """Copies with one byte changed, mostly among the archive's headers, or cut short."""
    rng = np.random.default_rng(0)
    for place in np.r_[:130, -500:0, rng.integers(len(content), size=count)]:
        copy = bytearray(content)
        copy[place] ^= rng.choice([1, 8, 0x20, 0xFF])
        yield from (copy, content[:place])[: 1 + (place % 50 == 0)]


def test_any_damage_to_a_model_file_gives_a_clear_error_or_the_same_model(model_file, tmp_path):
    def contents(model):
        networks = [model.model.h, *model.hierarchy, model.readout.resonances, model.readout.shape]
        return [network and network(np.ones(4)).tolist() for network in [*networks, model.readout.parameters]]

    expected = contents(speech.load_model(model_file))
    for number, content in enumerate(damaged(model_file.read_bytes(), 100)):
        (path := tmp_path / f"{number}.npz").write_bytes(content)
        try:
            assert contents(speech.load_model(path)) == expected
        except ValueError as error:
            assert f"{path} is damaged" in str(error)


def test_any_damage_to_a_network_file_gives_a_clear_error_or_the_same_network(tmp_path):
    network, path = ss.MLP([np.eye(2), np.ones((2, 1))], [[1, 2], [3]], states=[1, 0]), tmp_path / "network.npz"
    network.save(path)
    for content in damaged(path.read_bytes(), 300):
        path.write_bytes(content)
        try:
            assert ss.MLP.load(path)([1, 2]) == network([1, 2])
        except ss.ModelError as error:
            assert "cannot be read as an MLP" in str(error)
