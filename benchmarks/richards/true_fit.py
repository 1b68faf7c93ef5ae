"""Section 5 of the paper: what optimising through each network does to the true synthesiser's fit."""

import numpy as np

from benchmarks.richards.cost import FIRST_ORDER, misfit, rms
from benchmarks.richards.networks import Trained, name
from benchmarks.richards.report import Section, table, verdict
from benchmarks.richards.sentences import Sentence

COMPARED = [(), (10,), (10, 10), (20, 20), (30, 30)]


def section(nets: dict[tuple[int, ...], Trained], sentences: list[Sentence], searched: list[np.ndarray]) -> Section:
    """`searched` holds each sentence's path through the large codebook."""
    ys = [sentence.y for sentence in sentences]
    y, start = np.concatenate(ys), np.concatenate(searched)

    def judge(paths: list[np.ndarray]) -> tuple[float, float, np.ndarray]:
        errors = np.array([rms(misfit(*pair)) for pair in zip(paths, ys)])
        return rms(misfit(np.concatenate(paths), y)), sum(map(FIRST_ORDER.true, paths, ys)) / len(y), errors

    quantised, quantised_cost, each = judge(searched)
    rows, fits, misled = [["Codebook alone", "", f"{quantised:.4f}", "", f"{quantised_cost:.3f}"]], {}, []
    for layers in COMPARED:
        h = nets[layers].h
        paths = [FIRST_ORDER.minimise(h, one, x, tolerance=1e-4) for one, x in zip(ys, searched)]
        error, cost, errors = judge(paths)
        before, after, fits[layers] = rms(h(start) - y), rms(h(np.concatenate(paths)) - y), (error, cost)
        closer = f"{np.mean(errors < each):.0%}"
        rows.append([name(layers), f"{before:.4f} → {after:.4f}", f"{error:.4f}", closer, f"{cost:.3f}"])
        misled += [name(layers)] * (after < before and error > quantised)
    error, cost = fits[30, 30]
    return Section(
        "The true fit",
        [
            (
                "The 30-30 net fits better than the codebook that taught it",
                verdict(error < quantised, cost < quantised_cost),
                f"error {error:.4f} against {quantised:.4f}; cost {cost:.3f} against {quantised_cost:.3f}",
            ),
            ("Small nets can make the true fit worse as their own improves", verdict(bool(misled)), ", ".join(misled)),
        ],
        [
            "Each network starts from the best path through the 50,625-entry codebook, on all the real recordings.",
            table(
                ["Network", "Error as the net sees it", "True error", "Recordings improved", "True cost a frame"], rows
            ),
        ],
    )
