"""A picture of a profile likelihood."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure


def draw_profile(profile: Any, axes: Any) -> Figure:
    axes = Figure(figsize=(6, 4), layout="constrained").subplots() if axes is None else axes
    values, curve = profile.curve
    axes.axvspan(*np.clip(profile.interval, values[0], values[-1]), alpha=0.15, label=f"{100 * profile.level:g}%")
    axes.axhline(curve.max() - profile.cutoff, color="grey", linestyle="--", linewidth=1)
    axes.plot(values, curve)
    axes.plot(profile.values, profile.log_likelihoods, "k.")
    axes.set(xlabel=profile.label, ylabel="profile log-likelihood")
    axes.legend()
    return axes.figure
