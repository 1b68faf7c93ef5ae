"""Pictures of Markov chains."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from statespeech.errors import ModelError
from statespeech.fitting.free import Free

MOST_PANELS = 8  # unless the parameters are named


def _prior_density(prior: Any, shape: tuple[int, ...], element: int, x: np.ndarray) -> np.ndarray:
    return prior.pdf(np.multiply.outer(x, np.ones(shape))).reshape(len(x), -1)[:, element]


def draw_chains(values: np.ndarray, free: Free, priors: Mapping[str, Any], names: Sequence[str] | str | None) -> Figure:
    """From values (chains, draws, numbers). A name stands for all of its elements."""
    owners = [(name, i) for name, (_, shape) in free.places.items() for i in range(int(np.prod(shape)))]
    wanted = free.labels[:MOST_PANELS] if names is None else [names] if isinstance(names, str) else list(names)
    if not wanted or not set(wanted) <= {*free.labels, *free.places} or not values.size:
        raise ModelError(f"this picture needs draws, and names from {list(free.places)}, not {names!r}")
    columns = [i for i, label in enumerate(free.labels) if label in wanted or owners[i][0] in wanted]
    figure = Figure(figsize=(9, 0.6 + 1.7 * len(columns)), layout="constrained")
    axes = figure.subplots(len(columns), 2, sharey="row", squeeze=False, width_ratios=[3, 1])
    for (trace, side), column in zip(axes, columns):
        draws, (name, element) = values[..., column], owners[column]
        trace.plot(draws.T, linewidth=0.4, alpha=0.7)
        trace.set_ylabel(free.labels[column], parse_math=False)
        trace.margins(x=0)
        edges = np.histogram_bin_edges(draws, 40)
        side.hist(draws.ravel(), edges, density=True, orientation="horizontal", color="0.6", label="posterior")
        if hasattr(priors[name], "support"):
            x = np.linspace(edges[0], edges[-1], 200)
            side.plot(_prior_density(priors[name], free.places[name][1], element, x), x, color="k", label="prior")
        side.set_xticks([])
    axes[0, 1].legend(frameon=False, fontsize="small")
    axes[-1, 0].set_xlabel("draw")
    axes[-1, 1].set_xlabel("density")
    return figure
