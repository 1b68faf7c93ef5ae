"""Writes docs/measurements/calibration.md. Given some families' names, it rewrites only their sections."""

import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from benchmarks.calibration.cases import FAMILIES
from benchmarks.calibration.checks import AHEAD, FAR, LAG, PATHS, VERBS, Outcome, survey, tally

SEEDS = range(100, 130)  # the tests use others
PAGE = f"""# Calibration

Each method runs with its defaults on {len(SEEDS)} random models of each family, against exact answers from
plain NumPy: the Kalman recursions, the forward equation on fine nodes, or every history of the regimes.
`python -m benchmarks.calibration` writes this page, and the tests run a few models of each family.

A figure is the RMS error of the means and deviations, in units of the method's own stated error. So 1 is as stated, and
less is better than stated.

| Result | Its stated error |
|---|---|
| `KushnerStratonovich`, `Zakai` | `mc_error` and `log_likelihood_error` |
| `EKF`, `UKF`, `AnalysisBySynthesis` | 1e-5 standard deviations. They are checked on linear models only. |
| `Grid`; `GaussianSum` and `Ensemble` | 0.02; 0.1 standard deviations |
| Sub-steps, where the transition is not exact | Their default tolerance, 0.01 standard deviations, added to the above |
| `sample`, `simulate` | Also the sampling error of {PATHS} paths |
| `fit`, of the noise's scale | Half a standard error, between its maximum and the exact one |

`lag` is a stream with a lag of {LAG}, and `forecast` looks up to {AHEAD} samples ahead. Runs that raise are
*refused*. Runs whose summary says that the particles were too few, and fits that have not converged or cannot tell the
scale from zero, are *reported*. Neither enters the RMS, nor does a number whose stated error is zero.
*Far off* counts the other runs in which any one number misses by {FAR} stated errors.

"""
DESCRIPTIONS = {
    "singular noise": "Two or three linear states, driven by one noise. The next six families are linear too.",
    "precise samples": "The noise on a sample is a thousandth of the state's spread.",
    "gaps": "A diffuse x0, uneven times, a third of the values missing, and a gap of ten samples.",
    "constants": "One state never changes, so the particle filters often refuse.",
    "long runs": "1,500 samples, where the other families have 40 or fewer.",
    "odd units": "Scales from 1e-9 to 1e9, an origin 1e5 deviations away, and seconds since 1970.",
    "doses": "Two strong pulses in the drift, each an eighth of an interval long.",
    "outliers": "A cubic drift with Student's t noise, and two outliers.",
    "several modes": (
        "A double well, seen through x² + x/10, so that the samples hardly tell the wells apart. Where a particle\n"
        "filter is far off, a minor mode has died out and taken its share of `mc_error` with it."
    ),
    "regimes": "A calm and a restless regime, with two samples missing.",
    "counts": "A queue, by binomial and Poisson draws from `rng`, several steps to a sample.",
    "jumps": "The same queue, as a reaction network.",
    "bounds": "A square-root process that touches zero. It has only eight models, as each fit is slow.",
    "events": "A random walk that is kicked between samples.",
    "correlated noise": "A random walk whose steps are correlated with the samples' noise.",
    "growing noise": "A linear state, with noise on the samples that grows exponentially with it.",
    "shot noise": "A linear state with jumps, which do not commute with its drift.",
    "solvers": "Geometric Brownian motion in Stratonovich's form. Each model takes one of the solvers, at step=1/64.",
    "exact samples": "Three linear states in two channels, of which one has no noise, with some values missing.",
    "diffuse start": "Two linear states, of which nothing is known at first.",
    "localisation": "Twenty linear states on a ring, with 400 members and a radius of eight.",
}


def _row(name: str, found: dict[str, list[Outcome]], verbs: list[str]) -> str:
    figures = [f"{tally(found[verb]).rms:.2f}".replace("nan", "–") if verb in found else "" for verb in verbs]
    whole = tally([outcome for outcomes in found.values() for outcome in outcomes])
    return f"| {' | '.join(map(str, [name, *figures, *whole[1:]]))} |\n"


def _section(family: str, found: dict[str, dict[str, list[Outcome]]]) -> str:
    verbs, counts = list(VERBS), ["Runs", "Reported", "Refused", "Far off"]
    defaults = {verb: tally(outcomes) for verb, outcomes in found.pop("default").items()}
    simulated = f"`simulate`: {defaults['simulate'].rms:.2f}. " if "simulate" in defaults else ""
    fitted = defaults["fit"]
    head = f"| {' | '.join(['Method', *verbs, *counts])} |\n|---|{'--:|' * (len(verbs) + len(counts))}\n"
    return (
        f"## {family.capitalize()}\n\n{DESCRIPTIONS[family]}\n\n{head}"
        + "".join(_row(name, own, verbs) for name, own in found.items())
        + f"\n{simulated}`fit`: {fitted.rms:.2f}, with {fitted.reported} of {fitted.runs} "
        f"reported, {fitted.refused} refused and {fitted.far_off} far off.\n"
    )


if __name__ == "__main__":
    page, chosen = Path(__file__).parents[2] / "docs/measurements/calibration.md", sys.argv[1:] or FAMILIES
    kept = page.read_text(encoding="utf-8").split("\n## ")[1:]
    sections = {text.partition("\n")[0].lower(): f"## {text}" for text in kept}
    seeds = [SEEDS[:8] if family == "bounds" else SEEDS for family in chosen]
    with ProcessPoolExecutor() as pool:
        for family, found in zip(chosen, pool.map(survey, chosen, seeds)):  # which takes an hour or two in all
            sections[family] = _section(family, found)
            page.write_text(PAGE + "\n".join(sections[one] for one in FAMILIES if one in sections), encoding="utf-8")
