"""The vowel chart: F1 against F2 with both axes reversed, so that it lies like the mouth."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from matplotlib import colormaps, patheffects
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Ellipse

from statespeech.speech.measurement.labels import ARPABET_VOWEL, vowels_among
from statespeech.speech.measurement.tokens import Row

NOT_THEIRS = "overlap", "misaligned"  # statuses of tokens whose formants may be another sound's
MOST_PANELS = 12


def vowel_chart(tokens: Sequence[Row]) -> Figure:
    """Each token's midpoint, with every label at its median inside an ellipse of one standard deviation.

    Only the vowels are drawn, unless no label is known as one, and none that is overlapped or misaligned. Up to 12
    speakers get a panel each; more are pooled.
    """
    measured = [
        row for row in tokens if np.isfinite(row["F1_50"] + row["F2_50"]) and row.get("status") not in NOT_THEIRS
    ]
    vowels = vowels_among(row["label"] for row in measured)
    measured = [row for row in measured if row["label"] in vowels] or measured
    speakers = {row["speaker"] for row in measured}
    panels: dict[str, dict[str, list[tuple[float, float]]]] = defaultdict(lambda: defaultdict(list))
    for row in measured:
        title = row["speaker"] if len(speakers) <= MOST_PANELS else f"{len(speakers)} speakers"
        panels[title][_without_stress(row["label"])].append((row["F2_50"], row["F1_50"]))
    titles, labels = sorted(panels) or ["no measured tokens"], sorted({x for panel in panels.values() for x in panel})

    columns = int(np.ceil(np.sqrt(len(titles))))
    rows, size = -(-len(titles) // columns), 7 if len(titles) == 1 else 4.5
    figure = Figure(figsize=(size * columns, 0.8 * size * rows), layout="constrained")
    grid = figure.subplots(rows, columns, sharex=True, sharey=True, squeeze=False).ravel()
    for axes, title in zip(grid, titles):
        for label, points in panels[title].items():
            _draw_vowel(axes, label, np.array(points), colormaps["tab10"](labels.index(label) % 10))
        axes.set_title(title.encode(errors="replace").decode(), parse_math=False)
        axes.tick_params(labelbottom=True)
    for axes in grid[len(titles) :]:
        axes.remove()
    grid[0].invert_xaxis()
    grid[0].invert_yaxis()
    figure.supxlabel("F2 (Hz)")
    figure.supylabel("F1 (Hz)")
    return figure


def _without_stress(label: str) -> str:
    return label.rstrip("012") if ARPABET_VOWEL.fullmatch(label) else label


def _draw_vowel(axes: Axes, label: str, points: np.ndarray, colour: tuple[float, ...]) -> None:
    axes.scatter(points[:, 0], points[:, 1], s=10, color=colour, alpha=min(6 / len(points) ** 0.5, 0.5), linewidths=0)
    if len(points) >= 4:
        variances, directions = np.linalg.eigh(np.cov(points.T))
        minor, major = 2 * np.sqrt(np.maximum(variances, 0))
        angle = np.degrees(np.arctan2(directions[1, 1], directions[0, 1]))
        centre = tuple(points.mean(axis=0))
        axes.add_patch(Ellipse(centre, major, minor, angle=angle, fill=False, color=colour, alpha=0.7))
    halo = [patheffects.withStroke(linewidth=3, foreground="white")]
    style = {"color": colour, "fontsize": 13, "weight": "bold", "ha": "center", "va": "center"}
    f2, f1 = np.median(points, axis=0)
    axes.text(f2, f1, label, style, path_effects=halo, parse_math=False)
