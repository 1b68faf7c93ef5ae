"""Whether chains can be trusted, by the measures of Vehtari, Gelman, Simpson, Carpenter and Bürkner (2021)."""

from typing import NamedTuple

import numpy as np

MOST_RHAT, FEWEST_EFFECTIVE = 1.01, 400
UNSETTLED = 1.1  # an R-hat for which a warm-up goes on
SHORTEST = 8  # draws in each chain, from which anything can be said


class Diagnostics(NamedTuple):
    """Each has one number for each parameter."""

    rhat: np.ndarray  # rank-normalised and split
    ess: np.ndarray  # in the bulk
    tail_ess: np.ndarray  # at the 5% and 95% quantiles

    def complaints(self, labels: list[str]) -> list[str]:
        found, rhat = [], np.nan_to_num(self.rhat, nan=np.inf)
        sizes = np.nan_to_num(np.minimum(self.ess, self.tail_ess))
        if rhat.max() > MOST_RHAT:
            found.append(f"the chains disagree on {labels[rhat.argmax()]} (R-hat {rhat.max():.4g})")
        if sizes.min() < FEWEST_EFFECTIVE:
            found.append(f"{labels[sizes.argmin()]} has only {sizes.min():.0f} effective draws")
        return found


@np.errstate(all="ignore")
def rhat(draws: np.ndarray) -> np.ndarray:
    """From draws (chains, iterations, parameters). A lone chain's halves stand for two."""
    from arviz_stats.base import array_stats  # which is slow to import

    if len(draws) == 1:
        draws = draws[:, draws.shape[1] % 2 :].reshape(2, -1, draws.shape[2])
    return array_stats.rhat(draws, chain_axis=0, draw_axis=1)


@np.errstate(all="ignore")
def diagnose(draws: np.ndarray) -> Diagnostics:
    from arviz_stats.base import array_stats

    if draws.shape[1] < SHORTEST:
        return Diagnostics(*np.full((3, draws.shape[2]), np.nan))
    axes = {"chain_axis": 0, "draw_axis": 1}
    tails = array_stats.ess(draws, method="tail", prob=(0.05, 0.95), **axes)
    return Diagnostics(rhat(draws), array_stats.ess(draws, method="bulk", **axes), tails)
