from functools import partial

from statespeech import speech
from statespeech.cli import main
from statespeech.speech.training import richards as richards_training


def test_one_seed_rebuilds_one_model_file(tmp_path, monkeypatch):
    monkeypatch.setattr(richards_training, "train", partial(richards_training.train, examples=500, steps=200))
    for folder in "ab":
        assert main(["rebuild", "richards", "--out", str(tmp_path / folder)]) == 0
    first, second = (speech.load_model(tmp_path / folder / "richards.npz").model.h for folder in "ab")
    assert all((a == b).all() for a, b in zip(first.weights, second.weights))
