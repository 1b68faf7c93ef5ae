import numpy as np

from benchmarks.richards.synthesiser import region_areas
from statespeech.speech.acoustics import regions, tube


def test_each_region_moves_the_formants_in_its_own_published_direction():
    region = np.repeat(np.arange(8), regions.SECTIONS_PER_REGION)
    widened = tube.resonances(1 + 0.01 * (region == np.arange(8)[:, None]), 17.5, 3, lossy=False)[0]
    signs = ["".join("+" if rise else "-" for rise in row) for row in widened > [500, 1500, 2500]]
    assert signs == ["---", "--+", "-++", "-+-", "+-+", "+--", "++-", "+++"]


def test_a_parameter_widens_its_region_and_narrows_the_mirror_image():
    expected = np.full(30, 3.5)
    expected[3:5], expected[25:27] = 3.5 * np.exp(1.5), 3.5 * np.exp(-1.5)
    np.testing.assert_allclose(region_areas(np.array([0, 1, 0, 0])), expected)


def test_the_codebooks_have_the_papers_sizes():
    assert [len(np.unique(regions.codebook(levels), axis=0)) for levels in (3, 15)] == [81, 50_625]
