"""Pictures of tracks, shapes and vowels, as Matplotlib figures, and a page that plays a recording."""

from statespeech.plots.articulators import draw_articulators, draw_outline, outlines
from statespeech.plots.figures import save
from statespeech.plots.page import write_page
from statespeech.plots.tracks import draw_areas, draw_formants, draw_tier, overview
from statespeech.plots.vowels import vowel_chart

__all__ = [
    "draw_areas",
    "draw_articulators",
    "draw_formants",
    "draw_outline",
    "draw_tier",
    "outlines",
    "overview",
    "save",
    "vowel_chart",
    "write_page",
]
