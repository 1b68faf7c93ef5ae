import numpy as np
import pytest

from statespeech import plots
from statespeech.plots import figures
from statespeech.speech import Interval, Recording, Tier, Token, measure_tokens
from tests.speech.sounds import SAMPLE
from tests.speech.tracks import ramp


def test_the_spectrogram_is_darkest_at_a_tone():
    shades = figures.darkness(np.sin(2 * np.pi * 2000 * np.arange(8000) / figures.RATE), 100)
    assert shades.mean(axis=1).argmax() / (len(shades) - 1) * figures.TOP_HERTZ == pytest.approx(2000, abs=30)


def test_the_overview_shows_the_span_asked_for_with_labels_as_plain_text(tmp_path):
    track, tier = ramp(178), Tier(1, "phones", [Interval(0.1, 0.2, "a"), Interval(0.6, 0.9, r"$\oops{$")])
    figure = plots.overview(track, SAMPLE, tier, span=(0.5, 9), title="$^$.wav")
    plots.save(figure, tmp_path / "a.png")
    formants, labels, areas = figure.axes[:3]
    np.testing.assert_array_equal(formants.lines[1].get_ydata(), track.formants[50:, 1])
    np.testing.assert_array_equal(areas.images[0].get_array(), track.areas[50:].T)
    assert [text.get_text() for text in labels.texts] == [r"$\oops{$"]
    assert formants.get_title("left") == "$^$.wav (0.50 to 1.78 s of 1.78 s)"


def test_silence_can_be_drawn_but_a_span_past_the_end_cannot(tmp_path):
    silence, track = Recording(np.zeros(100), 16_000), ramp(1, unvoiced=slice(1))
    plots.save(plots.overview(track, silence), tmp_path / "a.png")
    with pytest.raises(ValueError, match="nothing to draw"):
        plots.overview(track, silence, span=(1, 2))


def test_the_vowel_chart_puts_each_speakers_vowels_on_reversed_axes():
    tokens = [Token(speaker, "", "", label, 0.4, 0.6) for speaker in ("Ana", "Bo") for label in ("AA1", "AA0", "T")]
    panels = plots.vowel_chart(measure_tokens(ramp(), tokens)).axes
    assert [axes.get_title() for axes in panels] == ["Ana", "Bo"]
    assert [(text.get_text(), text.get_position()) for text in panels[1].texts] == [("AA", (1550, 550))]
    assert panels[1].xaxis_inverted() and panels[1].yaxis_inverted()
