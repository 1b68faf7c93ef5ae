"""Figures 4 and 5: which starts lead to the best minimum."""

import numpy as np

import statespeech as ss
from benchmarks.richards.codebook import codebook
from benchmarks.richards.cost import FIRST_ORDER, SECOND_ORDER, SYNTHESISER, misfit, rms
from benchmarks.richards.report import Section, figure, table, verdict
from benchmarks.richards.sentences import Sentence
from benchmarks.richards.synthesiser import log_spectrum
from statespeech.speech.dsp import plp
from statespeech.speech.models.richards import TOP_HERTZ

NEAR = 0.01  # a cost this near the lowest counts as the same minimum
UNIFORM, SMALL, HIERARCHY = "Uniform tube", "81-entry codebook", "Uniform tube, then linear and 10-10 nets"


def _spectrograms(name: str, roy: Sentence, paths: dict[str, np.ndarray | None]) -> None:
    """The speech (None) or the true synthesiser's output for each path."""
    bark = np.linspace(0, plp.bark(TOP_HERTZ), 80)
    frames = np.round(roy.time * 100).astype(int)
    with figure(name, 8.4, 3.4) as drawing:
        for axes, (title, x) in zip(drawing.subplots(2, 3, sharex=True, sharey=True).flat, paths.items()):
            levels = np.full((frames[-1] + 1, len(bark)), np.nan)
            cepstra = roy.y if x is None else SYNTHESISER(np.tanh(x))
            levels[frames] = log_spectrum(cepstra, 2 * TOP_HERTZ, 600 * np.sinh(bark / 6))
            extent = (0, len(levels) / 100, 0, bark[-1])
            axes.imshow(levels.T, "gray_r", vmin=-24, vmax=24, origin="lower", aspect="auto", extent=extent)
            axes.set_yticks(plp.bark(np.array([500, 1000, 2000, 3000])), ["0.5", "1", "2", "3"])
            axes.set_title(title if x is None else f"{title}: {rms(misfit(x, roy.y)):.3f}")
        drawing.supxlabel("seconds", fontsize=9)
        drawing.supylabel("kHz", fontsize=9)


def _draw(hierarchy: list[ss.MLP], roy: Sentence, best: np.ndarray) -> None:
    h, y, uniform = hierarchy[-1], roy.y, np.zeros_like(best)
    small = codebook(3).path(y, FIRST_ORDER)
    starts = {"Speech": None, SMALL: small, "50,625-entry codebook": best}
    ends = {"uniform tube": uniform, "81 entries": small, "50,625 entries": best}
    _spectrograms(
        "figure4.png", roy, starts | {f"30-30 from {name}": SECOND_ORDER.minimise(h, y, x) for name, x in ends.items()}
    )
    paths, x = {"Speech": None, UNIFORM: uniform}, uniform
    for name, stage in zip(("linear", "10-10", "30-30"), hierarchy):
        paths[f"After {name}"] = x = SECOND_ORDER.minimise(stage, y, x)
    _spectrograms("figure5.png", roy, paths | {"30-30 alone": SECOND_ORDER.minimise(h, y, uniform)})


def section(hierarchy: list[ss.MLP], roy: Sentence, sentences: list[Sentence], searched: list[np.ndarray]) -> Section:
    """`searched` holds each sentence's path through the large codebook."""
    _draw(hierarchy, roy, codebook(15).path(roy.y, FIRST_ORDER))
    (*coarse, h), costs = hierarchy, []
    for (_, _, y), best in zip(sentences, searched):
        uniform, small = np.zeros_like(best), codebook(3).path(y, FIRST_ORDER)
        trials = {
            UNIFORM: (uniform, ()),
            HIERARCHY: (uniform, coarse),
            SMALL: (small, ()),
            "81-entry codebook, then the 10-10 net": (small, coarse[1:]),
            "50,625-entry codebook": (best, ()),
        }
        paths = [SECOND_ORDER.minimise(h, y, x, hierarchy=stages, tolerance=1e-5) for x, stages in trials.values()]
        costs.append([SECOND_ORDER.true(x, y) for x in paths])
    excess = dict(zip(trials, (costs / np.min(costs, axis=1, keepdims=True) - 1).T))
    share = {name: np.mean(values <= NEAR) for name, values in excess.items()}

    def claim(text: str, name: str, holds: bool) -> tuple[str, str, str]:
        partly = name != UNIFORM and share[name] > share[UNIFORM] + 0.1
        return text, verdict(holds, partly), f"best minimum in {share[name]:.0%} of recordings"

    return Section(
        "Figures 4 and 5: where to start",
        [
            claim("A uniform tube is not an adequate start", UNIFORM, share[UNIFORM] < 0.9),
            claim("An 81-entry codebook avoids local minima", SMALL, share[SMALL] >= 0.9),
            claim("So does the linear, 10-10, 30-30 hierarchy", HIERARCHY, share[HIERARCHY] >= 0.9),
        ],
        [
            'PLP spectrograms of "Why were you away a year, Roy?" ([a synthetic voice](../sample/README.md)) and of '
            "the true synthesiser's output for each path, with its error. The codebooks' own paths pay only the "
            "first-order cost, which lets them fit more closely.",
            "![Starts from codebooks](richards/figure4.png)",
            "![The stages of the hierarchy](richards/figure5.png)",
            f"Over the {len(sentences)} real recordings, every start ends with the 30-30 net. It finds the best "
            f"minimum if its cost is within {NEAR:.0%} of the lowest that any start reached.",
            table(
                ["Start", "Finds the best minimum", "Mean excess cost", "Worst"],
                ([name, f"{share[name]:.0%}", f"{one.mean():.1%}", f"{one.max():.1%}"] for name, one in excess.items()),
            ),
        ],
    )
