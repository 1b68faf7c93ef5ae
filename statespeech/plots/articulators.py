"""The articulators: over time, and as an outline at one time."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from statespeech.plots.outline import BOUNDS, outline
from statespeech.speech import Tier, Track

EDGE_COLOUR = "#6b4a45"
_SKIN, _LIP, _FOLD = "#f1e2d6", "#d9777f", "#7b5ea7"
PART_COLOURS = {
    "pharynx": _SKIN,
    "palate": _SKIN,
    "jaw": _SKIN,
    "tongue": "#eda3a0",
    "velum": "#e9b04f",
    "upper_lip": _LIP,
    "lower_lip": _LIP,
    "upper_teeth": "#ffffff",
    "lower_teeth": "#ffffff",
    "back_fold": _FOLD,
    "front_fold": _FOLD,
}
#: The articulators that share a panel in the overview.
PANELS = {
    "lips\n(cm)": ("lip_aperture", "lip_protrusion"),
    "tip\n(cm)": ("tip_height", "tip_front"),
    "body\n(cm)": ("body_height", "body_front"),
    "throat\n(cm)": ("root_front", "larynx_width"),
    "opening": ("velum", "glottis"),
}
LINE_COLOURS = ("#1f5fa8", "#c8551b", "#2b8a57", "#7b5ea7")
QUANTILE = 1.645  # of the normal distribution, for a central 90%
MOST_COLUMNS = 6


def draw_articulators(axes: Axes, track: Track, names: Sequence[str]) -> None:
    """The named articulators over time, each as a line within its 90% band."""
    positions, deviations = _articulators(track), track.articulator_std
    for k, name in enumerate(names):
        if name not in positions:
            raise ValueError(f"There is no articulator {name!r}: choose from {', '.join(positions)}.")
        colour, half = LINE_COLOURS[k % len(LINE_COLOURS)], QUANTILE * deviations[name]
        axes.fill_between(track.time, positions[name] - half, positions[name] + half, color=colour, alpha=0.2, lw=0)
        axes.plot(track.time, positions[name], color=colour, linewidth=1.3, label=name)


def draw_outline(axes: Axes, articulators: Mapping[str, float]) -> None:
    """A midsagittal outline, facing left, for positions such as `{"lip_aperture": 0}`. The others are at rest."""
    for name, polygon in outline(articulators).items():
        axes.fill(*polygon.T, facecolor=PART_COLOURS[name], edgecolor=EDGE_COLOUR, linewidth=0.8, label=name)
    axes.set(xlim=BOUNDS[:2], ylim=BOUNDS[2:], aspect="equal")
    axes.set_axis_off()


def outlines(track: Track, times: float | Sequence[float], tier: Tier | None = None) -> Figure:
    """The midsagittal outline at each time, in seconds, under the tier's label there. A pause is left blank."""
    positions = _articulators(track)
    times = np.ravel(times).tolist()
    if not times:
        raise ValueError("Give at least one time to draw.")
    columns = min(len(times), MOST_COLUMNS)
    rows = -(-len(times) // columns)
    figure = Figure(figsize=(2 * columns, 2.8 * rows), layout="constrained")
    for number, time in enumerate(times, 1):
        frame = _frame_at(track, time)
        axes = figure.add_subplot(rows, columns, number)
        labels = [label for start, end, label in (tier.intervals if tier else ()) if start <= time < end]
        axes.set_title("  ".join([*labels, f"{time:.2f} s"]).strip(), parse_math=False)
        axes.set_axis_off()
        if np.isfinite(track.articulation[frame]).all():
            draw_outline(axes, {name: values[frame] for name, values in positions.items()})
    return figure


def _articulators(track: Track) -> dict[str, np.ndarray]:
    if not track.articulators:
        raise ValueError("This track has no articulators. Track the recording with the default speech model.")
    return track.articulators


def _frame_at(track: Track, time: float) -> int:
    distance = np.abs(track.time - time)
    step = track.time[1] - track.time[0] if len(track) > 1 else 0.01
    if not distance.min(initial=np.inf) <= 2 * step:
        raise ValueError(f"The track has no frame at {time:g} s. Times are in seconds from the start of the recording.")
    return int(distance.argmin())
