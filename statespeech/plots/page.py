"""A self-contained web page that plays a recording with its moving vocal tract."""

import base64
import io
import json
from os import PathLike
from pathlib import Path

import numpy as np
import soundfile
from matplotlib.image import imsave

from statespeech.plots.articulators import EDGE_COLOUR, PART_COLOURS
from statespeech.plots.figures import FORMANT_COLOURS, RATE, TOP_HERTZ, darkness, excerpt
from statespeech.plots.outline import BOUNDS, outline
from statespeech.speech import Recording, Tier, Track
from statespeech.speech.io.atomic import replacing
from statespeech.speech.io.audio import Audio

LONGEST_SECONDS = 60.0
COMPONENTS = 24  # enough to place the outline within a pixel
BLOCK = 2000  # frames whose outlines are held at once


def write_page(
    track: Track,
    audio: Audio | Recording,
    path: str | PathLike[str],
    tier: Tier | None = None,
    span: tuple[float, float] | None = None,
    title: str = "",
) -> None:
    """Write one HTML file that needs no network. `span` is in seconds; by default, the first minute."""
    start, end, samples, caption = excerpt(audio, span, LONGEST_SECONDS, title)
    shown = track.between(start, end)
    sound, picture = io.BytesIO(), io.BytesIO()
    soundfile.write(sound, 0.9 * samples / (np.abs(samples).max(initial=0) or 1), RATE, format="WAV")
    shades = darkness(samples, most_columns=15_000)
    imsave(picture, shades, cmap="Greys", vmin=0, vmax=1.15, origin="lower", format="jpeg")
    data = {
        "title": caption,
        "start": start,
        "end": end,
        "topHertz": TOP_HERTZ,
        "colours": FORMANT_COLOURS,
        "sound": _data_url("audio/wav", sound),
        "spectrogram": _data_url("image/jpeg", picture),
        "labels": [span for span in (tier.intervals if tier else ()) if span.end >= start and span.start <= end],
        "time": _rounded(shown.time, 4),
        "length": _rounded(shown.length, 1),
        "formants": [_rounded(values, 0) for values in (shown.formants, *shown.formant_interval())],
        "areas": [_rounded(values, 2) for values in (shown.areas, *shown.area_interval())],
        "outline": _outline_data(shown) if shown.articulators else None,
    }
    # With every "<" escaped, no label can end the script element or start another.
    payload = json.dumps(data, separators=(",", ":"), allow_nan=False).replace("<", "\\u003c")
    page, script = (Path(__file__).with_suffix(suffix).read_text(encoding="utf-8") for suffix in (".html", ".js"))
    with replacing(path) as partial:
        partial.write_text(page.replace("/*script*/", script).replace("/*data*/", payload), encoding="utf-8")


def _outline_data(track: Track) -> dict:
    """The moving outline by its principal components: a frame's x, y, x, y, ... are `rest + weights @ basis`.

    The page then needs none of the geometry, and a frame takes `COMPONENTS` numbers in place of a thousand.
    """
    parts = outline({})
    rest = np.concatenate(list(parts.values())).ravel()

    def movements(frames: np.ndarray) -> np.ndarray:
        polygons = outline({name: values[frames] for name, values in track.articulators.items()})
        return np.concatenate(list(polygons.values()), axis=1).reshape(len(frames), len(rest)) - rest

    shaped = np.flatnonzero(np.isfinite(track.articulation).all(axis=1))
    blocks = len(shaped) // BLOCK + 1
    basis = np.linalg.svd(movements(shaped[::blocks]), full_matrices=False).Vh[:COMPONENTS]
    weights: list[list[int] | None] = [None] * len(track)
    for frames in np.array_split(shaped, blocks):
        for frame, row in zip(frames, np.rint(100 * movements(frames) @ basis.T).astype(int).tolist()):
            weights[frame] = row
    return {
        "bounds": BOUNDS,
        "edge": EDGE_COLOUR,
        "parts": [(len(polygon), PART_COLOURS[name]) for name, polygon in parts.items()],
        "rest": _rounded(rest, 3),
        "basis": _rounded(basis / 100, 6),  # the weights are whole hundredths, which are shorter to write
        "weights": weights,
    }


def _data_url(kind: str, content: io.BytesIO) -> str:
    return f"data:{kind};base64,{base64.b64encode(content.getvalue()).decode()}"


def _rounded(values: np.ndarray, digits: int) -> list:
    return np.where(np.isfinite(values), values.round(digits).astype(object), np.array(None)).tolist()
