"""Error against time for the default particle proposal and the bootstrap filter.

Writes docs/measurements/proposals.md.
"""

import os
import platform
import time
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import statespeech as ss

DOCS = Path(__file__).parents[1] / "docs/measurements"
COUNTS, SEEDS, LENGTH = (100, 1000, 10_000, 100_000), 3, 100
PROPOSALS = {"guided": "default", "prior": "bootstrap"}
PAGE = """# Particle proposals

A bootstrap filter, `proposal="prior"`, moves its particles by the model alone and then weighs them by the sample. If
the sample is precise, almost none land near it. The default proposal tries the step on a few particles first, and
[draws the noise given the observation](../reference/internals.md#the-guided-proposal) only if the effective sample size
would fall below a quarter. So it costs little where the bootstrap filter works.

![Error against time](proposals.png)

The error is the RMS distance of the filter's mean from the exact one, in exact standard deviations: an error of 0.46
makes the error against the true state 10% larger. The spread is the filter's standard deviation over the exact one. The
exact answer is the Kalman filter's for the linear model, and `Grid`'s for the double well.

{tables}
Each figure is the median of {seeds} seeds over {length} samples. Times are CPU time on one {machine} core, without
compiling. `python -m benchmarks.proposals` writes this page.
"""


def cases() -> dict[str, tuple[ss.Model, ss.EKF | ss.Grid]]:
    rng = np.random.default_rng(0)
    A, H = 0.5 * rng.normal(size=(8, 8)) - 2 * np.eye(8), rng.normal(size=(10, 8))
    linear = ss.Model(A, H, 1.0, ss.PerSample(0.02), ss.Gaussian(np.zeros(8), 1.0))
    well = ss.Model(lambda x: x - x**3, lambda x: x + x**3, 1.0, ss.PerSample(0.003), ss.Gaussian(0.0, 1.0))
    return {
        "Linear, 8 states, 10 precise channels": (linear, ss.EKF()),
        "Double well, precise samples": (well, ss.Grid()),
        "Double well, noisy samples": (well.replace(w=ss.PerSample(2.0)), ss.Grid()),
    }


def measure(model: ss.Model, y: np.ndarray, exact: ss.Posterior, method: ss.Zakai, seed: int) -> list[float]:
    """Milliseconds, error and spread."""
    began = time.process_time()
    result = ss.filter(model, exact.t, y, method, seed=seed)
    seconds = time.process_time() - began
    return [
        1e3 * seconds,
        np.sqrt(np.mean(((result.mean - exact.mean) / exact.std) ** 2)),
        np.mean(result.std / exact.std),
    ]


def main() -> None:
    os.environ["STATESPEECH_THREADS"] = "1"
    figure, tables = Figure(figsize=(11, 3.4), layout="constrained"), []
    for panel, (name, (model, reference)) in zip(figure.subplots(1, 3, sharey=True), cases().items()):
        truth = ss.simulate(model, np.arange(LENGTH) * 0.05, seed=0)
        exact = ss.filter(model, truth.t, truth.y, reference)
        lines = [f"## {name}\n", "| Proposal | Particles | Time (ms) | Error | Spread |", "|---|--:|--:|--:|--:|"]
        for proposal, label in PROPOSALS.items():
            rows = [
                np.median(
                    [measure(model, truth.y, exact, ss.Zakai(n, proposal), seed) for seed in range(SEEDS)], axis=0
                )
                for n in COUNTS
            ]
            lines += [f"| {label} | {n:,} | {ms:.1f} | {e:.3g} | {s:.2f} |" for n, (ms, e, s) in zip(COUNTS, rows)]
            panel.loglog(*np.transpose(rows)[:2], "o-", label=label)
        panel.set(title=name, xlabel="time (ms)")
        tables.append("\n".join(lines) + "\n")
    figure.axes[0].set_ylabel("error (standard deviations)")
    figure.axes[-1].legend()
    figure.savefig(DOCS / "proposals.png", dpi=90)
    page = PAGE.format(tables="\n".join(tables), seeds=SEEDS, length=LENGTH, machine=platform.machine())
    (DOCS / "proposals.md").write_text(page, encoding="utf-8")


if __name__ == "__main__":
    main()
