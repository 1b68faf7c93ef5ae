"""Time every feature beside its peer on one core, and write docs/measurements/performance.md."""

import argparse
import importlib
import os
import pkgutil
from pathlib import Path

HERE = Path(__file__).parent


def main() -> None:
    topics = [module.name[5:] for module in pkgutil.iter_modules([str(HERE)]) if module.name.startswith("rows_")]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=[*topics, "limits"], help="print these topics, and write nothing")
    only, cores = parser.parse_args().only, os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(cores)})  # before any library counts the cores

    from benchmarks.speed import limits, report
    from benchmarks.speed.race import run

    peak, lines = report.float32_peak(), []

    def say(line: str) -> None:
        lines.append(line)
        print(line, flush=True)

    say(report.introduction(peak, len(cores)).rstrip())
    for topic in [topic for topic in topics if not only or topic in only]:
        module = importlib.import_module(f"benchmarks.speed.rows_{topic}")
        title, _, notes = (module.__doc__ or topic).partition("\n")
        say("\n\n".join(filter(None, [f"\n## {title.rstrip('.')}", notes.strip(), report.HEADER])))
        for race in module.races():
            say(report.row(race, *run(race), peak))
    if not only or "limits" in only:
        say("\n## Latency, and a second core\n\n| Measure | Figure | Target |\n|---|--:|--:|")
        for figures in limits.measure(cores):
            say(f"| {' | '.join(figures)} |")
    if not only:
        (HERE.parents[1] / "docs/measurements/performance.md").write_text("\n".join(lines) + "\n", encoding="utf-8")


main()
