import shutil

import numpy as np
import pytest

from statespeech import speech
from statespeech.cli import main
from statespeech.speech.hearing import network
from statespeech.speech.hearing.inventory import STAGES
from statespeech.speech.models.files import save_model
from statespeech.speech.training.ramsay import ear, flat_start, model, networks
from statespeech.speech.training.ramsay.sentences import read_sentences
from tests.speech.sounds import SAMPLE

TEXT = "WHY WERE YOU AWAY A YEAR ROY"


def test_a_corpus_in_librispeechs_layout_trains_a_model_that_aligns_it(tmp_path, monkeypatch):
    chapter = tmp_path / "19" / "198"
    chapter.mkdir(parents=True)
    for number in range(6):
        shutil.copy(SAMPLE, chapter / f"19-198-{number}.wav")
    (chapter / "19-198.trans.txt").write_text("".join(f"19-198-{number} {TEXT}\n" for number in range(6)))
    tiny = network.QUICK._replace(width=32, spans=network.QUICK.spans[:1])
    designs = {"QUICK": tiny, "FULL": tiny._replace(name="full")}
    for name, design in designs.items():
        monkeypatch.setattr(f"statespeech.speech.hearing.ear.{name}", design)
    monkeypatch.setattr(networks, "BATCH", 4)
    monkeypatch.setattr(ear, "LABELLERS", [(tiny, 8000)])
    monkeypatch.setattr(ear, "SHIPPED", [(design, 8000) for design in designs.values()])
    save_model(tmp_path / "mine.npz", "ramsay", model.train(0, tmp_path, effort=0.01))
    assert len(speech.align(SAMPLE, text=TEXT, model=tmp_path / "mine.npz").words.intervals) == 7
    assert np.isfinite(speech.track(SAMPLE, model=tmp_path / "mine.npz").areas).any()


def test_a_flat_start_finds_the_phones_that_the_shipped_networks_do(data, monkeypatch):
    monkeypatch.setattr("statespeech.speech.training.ramsay.sentences.MOST_HOURS", 0.05)
    rng, shipped = np.random.default_rng(0), speech.load_model().front_end.ear
    sentences = read_sentences(data / "transcribed" / "kathleen", rng)
    gaussians, agreement = flat_start.train_gaussians(sentences, rng), []
    for one in sentences[:10]:
        both = flat_start.products(one.samples()) @ gaussians, shipped.chain.evidence(shipped.quick(one.samples()))
        agreement += [*np.equal(*(one.occupancy(evidence).argmax(axis=1) // STAGES for evidence in both))]
    assert np.mean(agreement) > 0.6


@pytest.mark.parametrize(("given", "cause"), [(False, "--data"), (True, "holds no transcripts")])
def test_rebuilding_without_transcribed_speech_is_refused(given, cause, tmp_path, capsys):
    assert main(["rebuild", "ramsay", "--out", str(tmp_path), *(["--data", str(tmp_path)] * given)]) == 2
    assert cause in capsys.readouterr().err
