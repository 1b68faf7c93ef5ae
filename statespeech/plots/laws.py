"""Pictures of simulations and of laws through time."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure

from statespeech.errors import ModelError
from statespeech.model.arrays import component_numbers
from statespeech.model.dates import DURATIONS, as_times

MOST_PANELS = 8  # unless the states are named
MOST_PATHS = 50
BANDS = (0.025, 0.25, 0.5, 0.75, 0.975)


def _times(result: Any) -> np.ndarray:
    """Dates as the local clock shows them, if t held dates."""
    times = as_times(result.labels.index)
    return result.t if times is None or times.kind == DURATIONS else times.local


def _panels(labels: Sequence[str], axes: Any, t: np.ndarray) -> Any:
    if axes is None:
        figure = Figure(figsize=(9, 0.8 + 1.7 * len(labels)), layout="constrained")
        axes = figure.subplots(len(labels), sharex=True)
    axes = np.ravel(axes)
    if len(axes) != len(labels):
        raise ModelError(f"this picture needs {len(labels)} axes, not {len(axes)}")
    for panel, label in zip(axes, labels):
        panel.set_ylabel(label)
        panel.margins(x=0)
    if t.dtype.kind == "M":
        axes[-1].xaxis.set_major_locator(locator := AutoDateLocator())
        axes[-1].xaxis.set_major_formatter(ConciseDateFormatter(locator))
    else:
        axes[-1].set_xlabel("t")
    return axes


def _chosen(states: Any, names: Sequence[str]) -> list[int]:
    if states is None:
        return list(range(min(len(names), MOST_PANELS)))
    if not (chosen := component_numbers("states", states, names, len(names)).tolist()):
        raise ModelError("states must list at least one component")
    return chosen


def draw_trajectories(result: Any, states: Any, axes: Any) -> Figure:
    t, names = _times(result), result.labels.state_names(result.x.shape[-1])
    rows = [(names[i], result.x[..., i], "-") for i in _chosen(states, names)]
    if result.y is not None and states is None:
        names = result.labels.channel_names(result.y.shape[-1])
        rows += [(names[i], result.y[..., i], ".") for i in _chosen(None, names)]
    axes = _panels([label for label, *_ in rows], axes, t)
    for panel, (_, values, style) in zip(axes, rows):
        paths = np.atleast_2d(values)[:MOST_PATHS]
        panel.plot(t, paths.T, style, color="C0", linewidth=1, markersize=2, alpha=len(paths) ** -0.4)
    return axes[0].figure


def draw_law(result: Any, truth: Any, states: Any, density: bool, axes: Any) -> Figure:
    t, names = _times(result), result.labels.state_names(result.mean.shape[1])
    chosen = _chosen(states, names)
    if truth is not None:
        truth = np.asarray(getattr(truth, "x", truth), float)
        if truth.shape[:1] != t.shape or truth.size != result.mean.size:
            raise ModelError(f"truth has shape {truth.shape}, but the states have {result.mean.shape}")
    axes = _panels([names[i] for i in chosen], axes, t)
    if result.regime_probabilities is not None and result.ess is None:  # a Gaussian sum gives only its moments
        result = replace(result, regime_probabilities=None)
    lowest, low, median, high, highest = result.quantile(BANDS)
    for panel, i in zip(axes, chosen):
        if density:
            margin = 0.2 * (highest[:, i].max() - lowest[:, i].min()) or 1.0
            x = np.linspace(lowest[:, i].min() - margin, highest[:, i].max() + margin, 160)
            shade = result.density(x, i)
            shade /= shade.max(axis=1, keepdims=True).clip(np.finfo(float).tiny)  # or sharp times would hide wide ones
            panel.pcolormesh(t, x, shade.T, cmap="Blues", shading="nearest", rasterized=True)
        else:
            panel.fill_between(t, lowest[:, i], highest[:, i], color="C0", alpha=0.2, linewidth=0, label="95%")
            panel.fill_between(t, low[:, i], high[:, i], color="C0", alpha=0.35, linewidth=0, label="50%")
            panel.plot(t, median[:, i], color="C0", linewidth=1, label="median")
        if truth is not None:
            panel.plot(t, truth.reshape(len(t), -1)[:, i], color="C3", linewidth=0.8, label="truth")
    if truth is not None or not density:
        axes[0].legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=4, frameon=False)
    axes[0].set_title(type(result.method).__name__, loc="left")
    return axes[0].figure
