"""The benchmark's results as Markdown."""

import platform
from importlib.metadata import version
from pathlib import Path

import numpy as np

from benchmarks.speed.race import Race, run

HEADER = "| Job | Time | Peer | Speed-up | Target |\n|---|--:|---|--:|--:|"
INTRODUCTION = """\
# Performance

`python -m benchmarks.speed` writes this page, after `pip install -e ".[bench]"`. Peer and statespeech take turns on one
core, after a first turn that compiles and checks that their answers agree, and the best time of each counts. A speed-up
is the peer's time over ours, and one under its target is in bold. Folders and long recordings are timed in
[corpus speed](corpus-speed.md).

Measured on {processor}, with {versions}. Its float32 peak, taken as NumPy's rate on a large matrix product, is
{peak:.0f} GFLOP/s.
"""


def float32_peak() -> float:
    matrix = np.ones((1536, 1536), np.float32)
    # One slow spell on a shared machine would flatter every row that is compared with this.
    return 2 * len(matrix) ** 3 / min(run(Race("peak", None, None, lambda: matrix @ matrix))[1] for _ in range(20))


def introduction(peak: float, cores: int) -> str:
    facts = dict(
        line.split(":", 1) for line in Path("/proc/cpuinfo").read_text().replace("\t", "").splitlines() if line
    )
    vectors = "AVX-512" if "avx512f" in facts["flags"] else "AVX2" if "avx2" in facts["flags"] else platform.machine()
    versions = ", ".join(f"{name} {version(name)}" for name in ("Numba", "NumPy", "JAX"))
    processor = f"{facts['model name'].strip()} ({cores} cores, {vectors})"
    return INTRODUCTION.format(processor=processor, versions=versions, peak=peak / 1e9)


def _duration(seconds: float) -> str:
    scale, unit = next(((s, u) for s, u in ((1, "s"), (1e3, "ms"), (1e6, "µs")) if seconds * s >= 1), (1e9, "ns"))
    return f"{seconds * scale:.3g} {unit}"


def row(race: Race, theirs: float | None, ours: float, peak: float) -> str:
    time = f"{_duration(ours / race.per[0])} per {race.per[1]}" if race.per else _duration(ours)
    if share := (race.flops or 0) / ours / peak:
        time += f", {share:.0%} of peak"
    ratio = f"{theirs / ours:.{1 if theirs > 10 * ours else 2}f}x" if theirs else ""
    if theirs and race.target and theirs / ours < race.target and share < 0.8:
        ratio = f"**{ratio}**"
    return f"| {race.name} | {time} | {race.peer or ''} | {ratio} | {f'{race.target:g}x' if race.target else ''} |"
