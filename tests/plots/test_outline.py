import json
import re
from dataclasses import replace

import numpy as np
import pytest
from matplotlib.path import Path
from scipy.spatial.distance import cdist

from statespeech import plots
from statespeech.plots import page
from statespeech.plots.outline import outline
from statespeech.speech import Interval, Tier
from statespeech.speech.articulation.articulators import POSTURE, RANGE, REST
from statespeech.speech.articulation.phonetics import segments
from statespeech.speech.articulation.targets import stage_targets
from tests.speech.sounds import SAMPLE
from tests.speech.tracks import ramp

TOUCHING = 0.04  # cm


def saying(phone):
    return outline(dict(zip(POSTURE, stage_targets(segments(phone, arpabet=False))[0, 0])))


def distance(one, other):
    """Between two polygons; 0 if they overlap."""
    if Path(other).contains_points(one).any():
        return 0.0
    return cdist(one, Path(np.vstack([other, other[:1]])).interpolated(10).vertices).min()


def articulated(frames=178, pause=slice(0)):
    """A track with formants only from frame 20, whose articulators are random."""
    track = replace(ramp(frames), formants=ramp(frames, unvoiced=slice(20)).formants)
    postures = np.random.default_rng(0).normal(REST, RANGE, (frames, len(REST)))
    postures[pause] = np.nan
    table = np.delete(postures, list(POSTURE).index("size"), axis=1)
    return replace(track, articulation=table, articulation_std=0 * table + 0.1)


@pytest.mark.parametrize(
    ("phone", "contacts"),
    {"m": "lips", "p": "lips nose", "t": "palate nose", "n": "palate", "ŋ": "velum", "s": "nose", "ɑ̃": ""}.items(),
)
def test_a_phone_closes_what_it_should_and_nothing_else(phone, contacts):
    parts = saying(phone)
    ridge = parts["palate"][parts["palate"][:, 0] < -2]
    distances = {
        "lips": distance(parts["lower_lip"], parts["upper_lip"]),
        "palate": distance(ridge, parts["tongue"]),
        "velum": distance(parts["tongue"], parts["velum"]),
        "nose": distance(parts["velum"], parts["pharynx"]),
    }
    assert {name for name, cm in distances.items() if cm < TOUCHING} == set(contacts.split())


def test_the_tongue_is_near_the_palate_for_i_and_near_the_pharynx_for_a():
    close, open_back = saying("i"), saying("ɑ")
    assert distance(close["tongue"], close["palate"]) < 0.5 < 1 < distance(open_back["tongue"], open_back["palate"])
    assert distance(open_back["tongue"], open_back["pharynx"]) < 0.7 < distance(close["tongue"], close["pharynx"])


def test_the_tongue_never_passes_through_a_wall():
    for posture in np.random.default_rng(0).normal(REST, 1.5 * RANGE, (300, len(REST))):
        parts = outline(dict(zip(POSTURE, posture)))
        for wall in parts["palate"], parts["velum"], parts["pharynx"]:
            inside = parts["tongue"][Path(wall).contains_points(parts["tongue"])]
            assert (cdist(inside, Path(wall).interpolated(10).vertices).min(axis=1) < 0.1).all()


@pytest.mark.parametrize("pause", [slice(40, 50), slice(None)])
def test_the_page_holds_each_frame_s_outline(pause, tmp_path, monkeypatch):
    monkeypatch.setattr(page, "BLOCK", 100)
    track = articulated(pause=pause)
    plots.write_page(track, SAMPLE, tmp_path / "a.html")
    held = json.loads(re.search('json">(.*)</script>', (tmp_path / "a.html").read_text("utf-8"))[1])["outline"]
    expected = np.concatenate(list(outline(track.articulators).values()), axis=1)
    assert [weights is None for weights in held["weights"]] == np.isnan(track.articulation[:, 0]).tolist()
    for weights, points in zip(held["weights"], expected):
        if weights:
            np.testing.assert_allclose(held["rest"] + np.dot(weights, held["basis"]), points.ravel(), atol=0.1)


def test_the_overview_shows_every_articulator_within_its_band():
    track = articulated()
    axes = plots.overview(track, SAMPLE, Tier(1, "", [Interval(0, 1, "a")])).axes[2:]
    lines = {line.get_label(): line.get_ydata() for panel in axes for line in panel.lines}
    np.testing.assert_equal(lines, track.articulators)
    top = axes[0].collections[0].get_paths()[0].vertices[:, 1].max()
    assert top == pytest.approx(lines["lip_aperture"].max() + 0.1645, abs=1e-3)


def test_outlines_are_drawn_at_the_times_asked_for_and_not_in_a_pause():
    track = articulated(pause=slice(40, 50))
    spoken, paused = plots.outlines(track, [0.1, 0.45], Tier(1, "", [Interval(0, 0.2, "s")])).axes
    (tongue,) = (patch for patch in spoken.patches if patch.get_label() == "tongue")
    np.testing.assert_allclose(tongue.get_xy()[:-1], outline(track.articulators)["tongue"][10])
    assert spoken.get_title() == "s  0.10 s"
    assert not paused.patches


def test_what_cannot_be_drawn_is_refused():
    with pytest.raises(ValueError, match="no articulators"):
        plots.outlines(ramp(), [0.1])
    with pytest.raises(ValueError, match="no frame at 100 s"):
        plots.outlines(articulated(), [100])
    with pytest.raises(ValueError, match="no articulator 'jaw'"):
        outline({"jaw": 1.0})
