import os
import shutil
from dataclasses import replace

import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright

from statespeech import plots
from statespeech.speech import Interval, Tier
from statespeech.speech.articulation.articulators import ARTICULATORS, POSTURE
from tests.speech.sounds import SAMPLE
from tests.speech.tracks import ramp

MARKUP = "</script><!--<b>@ & /*script*/ ɑ̃"


@pytest.fixture
def page():
    chromium = shutil.which("chromium") or shutil.which("google-chrome")
    if not chromium:
        pytest.skip("needs Chromium")
    with sync_playwright() as playwright:
        root = hasattr(os, "geteuid") and os.geteuid() == 0
        browser = playwright.chromium.launch(executable_path=chromium, chromium_sandbox=not root)
        yield browser.new_page()
        browser.close()


def test_the_page_plays_seeks_and_moves_the_tract_with_no_network(page, tmp_path):
    track = ramp(178, unvoiced=slice(0, 20))
    track.areas[100:] = track.areas[100:, ::-1]
    plots.write_page(track, SAMPLE, tmp_path / "a.html", Tier(1, "", [Interval(0.4, 0.6, MARKUP)]), title=MARKUP)
    problems, requests = [], []
    page.on("pageerror", lambda error: problems.append(error))
    page.on("console", lambda message: problems.append(message.text))
    page.on("request", lambda request: requests.append(request.url.partition(":")[0]))
    page.goto((tmp_path / "a.html").as_uri())
    readout = page.locator("#readout")
    expect(page.locator("h1")).to_have_text(MARKUP)
    expect(readout).to_contain_text("not voiced")

    page.locator("#tracks").click(position={"x": 600, "y": 50})
    expect(readout).to_contain_text("F2 1594 ± 33 Hz")
    page.evaluate("sound.currentTime = 0.5")
    expect(readout).to_contain_text(f"{MARKUP}  ·  F1 550 ± 16 Hz")
    before = page.evaluate("element('tract').toDataURL()")
    page.evaluate("sound.play()")
    expect(readout).to_contain_text("1.78 s", timeout=30_000)
    assert page.evaluate("element('tract').toDataURL()") != before
    assert problems == [] and set(requests) <= {"file", "data"}


def test_the_outline_s_lips_close_in_a_frame_with_no_formants(page, tmp_path):
    table = np.tile([POSTURE[name].rest for name in ARTICULATORS], (178, 1))
    track = replace(ramp(178), articulation=table, articulation_std=0 * table)
    track.formants[100:] = np.nan
    track.articulators["lip_aperture"][100:] = 0
    plots.write_page(track, SAMPLE, tmp_path / "a.html")
    page.goto((tmp_path / "a.html").as_uri())
    between_the_lips = """() => {
        const canvas = element("tract"), [west, east, south, north] = data.outline.bounds;
        const scale = canvas.height / (north - south), x = canvas.width / 2 + scale * (-4.75 - (west + east) / 2);
        return canvas.getContext("2d").getImageData(x, scale * (north - 1.5), 1, 1).data[3];
    }"""
    expect(page.locator("#readout")).to_contain_text("F1 500")
    assert page.evaluate(between_the_lips) == 0
    page.evaluate("sound.currentTime = 1.5")
    expect(page.locator("#readout")).to_contain_text("not voiced  ·  length 16.0 cm")
    assert page.evaluate(between_the_lips) == 255
