"""A recording over time: formants on a spectrogram, a tier of labels, the articulators and the area function."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure

from statespeech.plots.articulators import PANELS, draw_articulators
from statespeech.plots.figures import FORMANT_COLOURS, TOP_HERTZ, darkness, excerpt
from statespeech.speech import Recording, Tier, Track
from statespeech.speech.io.audio import Audio

LONGEST_SECONDS = 10.0
AREA_TICKS = (0.25, 0.5, 1, 2, 4, 8)


def overview(
    track: Track,
    audio: Audio | Recording,
    tier: Tier | None = None,
    span: tuple[float, float] | None = None,
    title: str = "",
) -> Figure:
    """Formants with their 90% bands over a spectrogram, the tier's labels, any articulators, and the area function.

    `audio` is a file, or `Recording(samples, sample_rate)`. `span` is in seconds; by default, the first ten.
    """
    start, end, samples, caption = excerpt(audio, span, LONGEST_SECONDS, title)
    panels = PANELS if track.articulators else {}
    size = np.clip(5 + 1.6 * (end - start), 9, 20), 6.5 + 0.9 * len(panels)
    heights = [8, *[0.8] * bool(tier), *[1.9] * len(panels), 4]
    figure = Figure(figsize=size, layout="constrained")
    axes = figure.subplots(len(heights), sharex=True, height_ratios=heights)
    shown = track.between(start, end)
    shades = darkness(samples, most_columns=3000)
    extent = (start, end, 0, TOP_HERTZ)
    axes[0].imshow(shades, cmap="Greys", vmin=0, vmax=1.15, origin="lower", aspect="auto", extent=extent)
    draw_formants(axes[0], shown)
    axes[0].set_title(caption, loc="left", parse_math=False)
    axes[0].legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=4, frameon=False, borderaxespad=0)
    if tier:
        draw_tier(axes[1], tier, start, end)
    for panel, (label, names) in zip(axes[2 if tier else 1 :], panels.items()):
        draw_articulators(panel, shown, names)
        panel.set_ylabel(label)
        panel.legend(loc="center left", bbox_to_anchor=(1, 0.5), frameon=False, fontsize=8, handlelength=1)
    bar = figure.colorbar(draw_areas(axes[-1], shown), cax=axes[-1].inset_axes((1.01, 0, 0.012, 1)), label="area (cm²)")
    bar.set_ticks(AREA_TICKS, labels=[f"{tick:g}" for tick in AREA_TICKS])
    bar.minorticks_off()
    axes[-1].set(xlim=(start, end), xlabel="time (s)")
    return figure


def draw_formants(axes: Axes, track: Track) -> None:
    """Each formant as a line within its 90% band."""
    low, high = track.formant_interval()
    neighbours = np.pad(track.voiced, 1)
    alone = track.voiced & ~neighbours[:-2] & ~neighbours[2:]  # a line would skip these
    for k, colour in enumerate(FORMANT_COLOURS):
        axes.fill_between(track.time, low[:, k], high[:, k], color=colour, alpha=0.3, linewidth=0)
        axes.plot(track.time, track.formants[:, k], color=colour, linewidth=1.3, label=f"F{k + 1}")
        axes.scatter(track.time[alone], track.formants[alone, k], s=3, color=colour, linewidths=0)
    axes.set(ylim=(0, TOP_HERTZ), ylabel="frequency (Hz)")


def draw_tier(axes: Axes, tier: Tier, start: float, end: float) -> None:
    """The boundaries and labels of a tier between two times."""
    shown = [interval for interval in tier.intervals if interval.end >= start and interval.start <= end]
    axes.vlines([time for interval in shown for time in interval[:2]], 0, 1, color="0.6", linewidth=0.6)
    for first, last, label in shown:
        cramped = len(label) > 1 and (last - first) / (end - start) < 0.005 * len(label)
        middle = (max(first, start) + min(last, end)) / 2
        style = {"fontsize": 8, "rotation": 90 * cramped, "ha": "center", "va": "center", "clip_on": True}
        axes.text(middle, 0.5, " ".join(label.split())[:40], style, parse_math=False)
    axes.set(ylim=(0, 1), yticks=[])


def draw_areas(axes: Axes, track: Track) -> ScalarMappable:
    """The area function over time, lips at the top and constrictions dark. Returns the image, for a colour bar."""
    first, last = track.time[[0, -1]] if len(track) else (0, 0)
    half = (last - first) / (len(track) - 1) / 2 if len(track) > 1 else 0.005
    image = axes.imshow(
        track.areas.T,
        norm=LogNorm(0.2, 12),
        cmap="magma",
        origin="lower",
        aspect="auto",
        interpolation="nearest",
        extent=(first - half, last + half, 0, 1),
    )
    axes.set_facecolor("0.88")
    axes.set_yticks([0.03, 0.3, 0.55, 0.75, 0.97], ["glottis", "pharynx", "velum", "palate", "lips"])
    return image
