"""One row of the benchmark: the same job done by a peer and by statespeech, in turns, within one run."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

SECONDS_PER_SIDE = 0.4  # turns go on for about this long, and the best counts


@dataclass(frozen=True)
class Race:
    name: str
    peer: str | None
    theirs: Callable[[], Any] | None
    ours: Callable[[], Any]
    agree: Callable[[Any, Any], bool] | None = None
    target: float | None = None
    per: tuple[float, str] | None = None  # how many units the job holds, and their name
    flops: float | None = None  # float32 operations in the job, where they are what limits it
    gain: Callable[[Any], float] | None = None  # from an answer, what it is worth; times are then for each unit of that


def _seconds(job: Callable[[], Any]) -> float:
    began = time.perf_counter()
    job()
    return time.perf_counter() - began


def run(race: Race) -> tuple[float | None, float]:
    """The peer's best time and ours. The first turn compiles, and checks that the answers agree."""
    jobs = [job for job in (race.theirs, race.ours) if job]
    answers = [job() for job in jobs]
    if race.theirs and not (race.agree and race.agree(*answers)):
        raise SystemExit(f"{race.name}: the answers differ")
    turns: list[list[float]] = []
    while len(turns) < 2 or (len(turns) < 200 and max(map(sum, zip(*turns))) < SECONDS_PER_SIDE):
        turns.append([_seconds(job) for job in jobs])
    best = [min(times) / (race.gain(answer) if race.gain else 1) for times, answer in zip(zip(*turns), answers)]
    return best[0] if race.theirs else None, best[-1]
