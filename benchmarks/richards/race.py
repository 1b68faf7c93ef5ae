"""Speed at equal fit: every method is run at many settings, and its quickest one that fits well enough counts."""

import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

import statespeech as ss
from benchmarks.richards import descent, synthesiser
from benchmarks.richards.codebook import codebook
from benchmarks.richards.cost import FIRST_ORDER, SECOND_ORDER, SYNTHESISER, Cost
from benchmarks.richards.report import Section, figure, table, verdict

ITERATIONS = (1, 2, 3, 4, 5, 6, 8, 10, 12, 15, 20, 50)
#: the levels and the reach of each codebook search
STARTS = [(5, 2), (7, 2)]
CODEBOOKS = [(7, 2), (9, 3), (11, 3), (15, 3), (15, 4), (15, 5), (19, 5), (23, 6), (25, 6), (25, 7), (27, 7), (29, 8)]
#: step sizes and momenta
PLAIN = [(0.06, 0.0), (0.04, 0.0)]
HEAVY = [(0.06, 0.9), (0.06, 0.95), (0.04, 0.9), (0.06, 0.8), (0.04, 0.8)]
MOST_STEPS = 1500
NEAR = 0.005
OURS = "30-30 net, `AnalysisBySynthesis`"
CODEBOOK = "Codebook, dynamic programming"
IN_THE_LOOP = "Synthesiser, gradient descent"
MOMENTUM = "Synthesiser, descent with momentum"
SAME_OPTIMISER = "Synthesiser, our optimiser"


class Run(NamedTuple):
    microseconds: float  # of CPU time for each frame
    cost: float  # eq. 1 for each frame, by the true synthesiser
    setting: str


def timed(job: Callable[[], object], repeats: int = 1) -> tuple[float, object]:
    """The least CPU time in microseconds, and the result."""
    times = []
    for _ in range(repeats):
        began = time.process_time()
        result = job()
        times.append(1e6 * (time.process_time() - began))
    return min(times), result


class Race:
    def __init__(self, cost: Cost, h: ss.MLP, sentences: list[np.ndarray]) -> None:
        self.cost, self.h, self.sentences, self.frames = cost, h, sentences, sum(map(len, sentences))

    def start(self, y: np.ndarray, search: tuple[int, int] = STARTS[-1]) -> np.ndarray:
        return codebook(search[0]).path(y, FIRST_ORDER, search[1])

    def score(self, paths: list[np.ndarray]) -> float:
        return sum(map(self.cost.true, paths, self.sentences)) / self.frames

    def run(self, solve: Callable[[np.ndarray], np.ndarray], setting: str, repeats: int = 3) -> Run:
        microseconds, paths = timed(lambda: [solve(y) for y in self.sentences], repeats)
        return Run(microseconds / self.frames, self.score(paths), setting)

    def search(self, levels: int, reach: int) -> Run:
        solve = partial(codebook(levels).path, cost=self.cost, reach=reach)
        return self.run(solve, f"{levels}⁴ entries", repeats=2 if levels <= 19 else 1)

    def iterate(self, minimise: Callable[..., np.ndarray]) -> list[Run]:
        def solve(search: tuple[int, int], steps: int, y: np.ndarray) -> np.ndarray:
            return minimise(self.h, y, self.start(y, search), iterations=steps)

        return [self.run(partial(solve, one, steps), f"{steps} steps") for one in STARTS for steps in ITERATIONS]

    def descents(self, pull: descent.Pull, settings: list[tuple[float, float]], goal: float) -> Iterator[Run]:
        """Checkpoints of each setting, which is given up once it is slower than one that has met the goal."""
        most = MOST_STEPS
        for rate, momentum in settings:
            elapsed, starts = timed(lambda: [self.start(y) for y in self.sentences])
            walkers = [descent.descend(pull, self.cost, y, x, rate, momentum) for y, x in zip(self.sentences, starts)]
            checked, lowest, lowest_at = 0, np.inf, 0
            for steps in range(1, most + 1):
                microseconds, paths = timed(partial(list, map(next, walkers)))
                elapsed += microseconds
                if steps > 1.05 * checked:
                    setting = f"{steps} steps of {rate}" + (f", momentum {momentum}" if momentum else "")
                    checked, run = steps, Run(elapsed / self.frames, self.score(paths), setting)
                    yield run
                    lowest, lowest_at = min((lowest, lowest_at), (run.cost, steps))
                    if run.cost <= goal or steps > 30 + 1.5 * lowest_at:
                        most = steps if run.cost <= goal else most
                        break


def measure(race: Race) -> tuple[dict[str, list[Run]], float]:
    """Every method's runs, and the cost to be met."""
    runs = {OURS: race.iterate(race.cost.minimise)}
    goal, through_network = (1 + NEAR) * runs[OURS][-1].cost, descent.back_propagation(race.h)
    if not race.cost.a2:
        runs[CODEBOOK] = [race.search(*setting) for setting in CODEBOOKS]
    runs[IN_THE_LOOP] = list(race.descents(descent.synthesiser_pull, PLAIN, goal))
    runs[MOMENTUM] = list(race.descents(descent.synthesiser_pull, HEAVY, goal))
    runs[SAME_OPTIMISER] = race.iterate(partial(descent.gauss_newton_on_synthesiser, race.cost))
    runs["30-30 net, gradient descent (eq. 2)"] = list(race.descents(through_network, PLAIN, goal))
    runs["30-30 net, descent with momentum"] = list(race.descents(through_network, HEAVY, goal))
    return runs, goal


class Ratio(NamedTuple):
    value: float
    text: str
    details: str


def ratio(runs: list[Run], ours: list[Run], goal: float) -> Ratio:
    """A method's time over ours. If it never meets the goal, the time that it was given is a lower bound."""
    mine, met = min(run for run in ours if run.cost <= goal), [run for run in runs if run.cost <= goal]
    if met:
        value = min(met).microseconds / mine.microseconds
        return Ratio(value, _times(value), f"{min(met).microseconds:,.0f} µs: {min(met).setting}")
    best = min(runs, key=lambda run: run.cost)
    value, excess = best.microseconds / mine.microseconds, best.cost / goal - 1
    return Ratio(
        value, f"over {_times(value)}", f"still {excess:.1%} short after {best.microseconds:,.0f} µs: {best.setting}"
    )


def _times(value: float) -> str:
    return f"{value:.{0 if value >= 10 else 1}f}×"


def _draw(results: dict[str, tuple[dict[str, list[Run]], float]]) -> None:
    with figure("speed.png", 8.4, 3.6) as drawing:
        colours: dict[str, str] = {}
        for axes, (title, (runs, goal)) in zip(drawing.subplots(1, 2), results.items()):
            for name, group in runs.items():
                times, costs, _ = zip(*sorted(group))
                label, colour = (
                    None if name in colours else name.replace("`", ""),
                    colours.setdefault(name, f"C{len(colours)}"),
                )
                axes.plot(times, np.minimum.accumulate(costs), color=colour, label=label, linewidth=1 + (name == OURS))
            axes.axhline(goal, color="k", linewidth=0.5, linestyle="--")
            axes.set(
                title=title,
                xscale="log",
                xlabel="µs a frame",
                ylabel="true cost a frame",
                ylim=(0.97 * goal, 1.2 * goal),
            )
        drawing.legend(loc="outside lower center", ncols=3, fontsize=8)


def section(h: ss.MLP, sentences: list[np.ndarray]) -> Section:
    costs = {"First-order dynamics": FIRST_ORDER, "Second-order dynamics": SECOND_ORDER}
    results = {title: measure(Race(cost, h, sentences)) for title, cost in costs.items()}
    _draw(results)
    first_runs = next(iter(results.values()))[0]
    papers_fit = min(run.cost for run in first_runs[CODEBOOK] if run.setting.startswith("15⁴"))
    columns = loose, first, second = [
        {name: ratio(one, runs[OURS], goal) for name, one in runs.items()}
        for runs, goal in [(first_runs, papers_fit), *results.values()]
    ]
    rows = [
        [name, *(f"**{one[name].text}** ({one[name].details})" if name in one else "" for one in columns)]
        for name in first
    ]
    shapes = codebook(7).parameters
    tuned, general = (timed(partial(f, shapes), 3)[0] / len(shapes) for f in (SYNTHESISER, synthesiser.reference))

    def claim(rival: str, name: str, found: str) -> tuple[str, str, str]:
        ratios = [one[name].value for one in columns if name in one]
        return f"100× faster than {rival}", verdict(min(ratios) >= 100, max(ratios) >= 100), found

    claims = [
        claim(
            "a codebook",
            CODEBOOK,
            f"{first[CODEBOOK].text} to our final fit; {loose[CODEBOOK].text} to that of 50,625 entries",
        ),
        claim(
            "the synthesiser in the loop",
            IN_THE_LOOP,
            f"{second[IN_THE_LOOP].text} to our final fit of eq. 1, or {second[MOMENTUM].text} if its "
            f"descent has momentum; {first[IN_THE_LOOP].text} with first-order dynamics",
        ),
    ]
    network_alone = [one[SAME_OPTIMISER].value for one in columns]
    return Section(
        "Speed at equal fit",
        claims,
        [
            "Each cell is a method's time over ours to reach a true cost on the CMU ARCTIC sentences, then its time "
            f"for each frame at the quickest of the settings tried. Our final fit means within {NEAR:.1%} of it. "
            "Every descent starts from a codebook of 5⁴ or 7⁴ entries, whose search is timed; training and building "
            "codebooks are not. Ours is the public `smooth`, error bars included.",
            table(["Method", "To the 50,625-entry codebook's fit", "To our final fit", "The same, second-order"], rows),
            "![True cost against time for each method](richards/speed.png)",
            f"With the same optimiser on both sides, the network alone gains at most {_times(max(network_alone))}.",
            f"The rivals are far stronger than a direct port. Their synthesiser takes {tuned:.1f} µs a shape, where "
            f"the package's general compiled tube takes {general:.0f} µs. The codebook's search uses its grid to cut "
            "levels⁸ comparisons a frame to fewer than 4 levels⁵. The tests check that search against brute force, "
            "and eq. 2, with its end frames corrected, against finite differences.",
        ],
    )
