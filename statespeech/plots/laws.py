"""Pictures of simulations and of laws through time."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from statespeech.errors import ModelError

MOST_PANELS = 8  # unless the states are named
MOST_PATHS = 50
BANDS = (0.025, 0.25, 0.5, 0.75, 0.975)


def _panels(labels: Sequence[str], axes: Any) -> Any:
    if axes is None:
        figure = Figure(figsize=(9, 0.8 + 1.7 * len(labels)), layout="constrained")
        axes = figure.subplots(len(labels), sharex=True)
    axes = np.ravel(axes)
    if len(axes) != len(labels):
        raise ModelError(f"this picture needs {len(labels)} axes, not {len(axes)}")
    for panel, label in zip(axes, labels):
        panel.set_ylabel(label)
        panel.margins(x=0)
    axes[-1].set_xlabel("t")
    return axes


def _chosen(states: int | Sequence[int] | None, size: int) -> list[int]:
    chosen = list(range(min(size, MOST_PANELS))) if states is None else np.ravel(states).tolist()
    if not chosen or not all(-size <= state < size for state in chosen):
        raise ModelError(f"states must be some of the {size} components' numbers, not {states}")
    return chosen


def draw_trajectories(result: Any, states: Any, axes: Any) -> Figure:
    rows = [(f"x[{i}]", result.x[..., i], "-") for i in _chosen(states, result.x.shape[-1])]
    if result.y is not None and states is None:
        rows += [(f"y[{i}]", result.y[..., i], ".") for i in _chosen(None, result.y.shape[-1])]
    axes = _panels([label for label, *_ in rows], axes)
    for panel, (_, values, style) in zip(axes, rows):
        paths = np.atleast_2d(values)[:MOST_PATHS]
        panel.plot(result.t, paths.T, style, color="C0", linewidth=1, markersize=2, alpha=len(paths) ** -0.4)
    return axes[0].figure


def draw_law(result: Any, truth: Any, states: Any, density: bool, axes: Any) -> Figure:
    t, chosen = result.t, _chosen(states, result.mean.shape[1])
    if truth is not None:
        truth = np.asarray(getattr(truth, "x", truth), float)
        if truth.shape[:1] != t.shape or truth.size != result.mean.size:
            raise ModelError(f"truth has shape {truth.shape}, but the states have {result.mean.shape}")
    axes = _panels([f"x[{i}]" for i in chosen], axes)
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
