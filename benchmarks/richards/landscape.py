"""Figure 2: the acoustic cost of an [r] over two parameters, with and without losses."""

import numpy as np
from scipy import ndimage

from benchmarks.richards.codebook import codebook
from benchmarks.richards.cost import rms
from benchmarks.richards.report import Section, figure, table, verdict
from benchmarks.richards.sentences import Sentence
from benchmarks.richards.synthesiser import LEAST_BANDWIDTH, Synthesiser

R_TIME = 1.28  # seconds into the sample, in "Roy"
BINS = 4097  # fine enough for the narrow resonances of the tube without losses
SHOWN, POINTS = (1, 3), 61


def _minima(values: np.ndarray) -> np.ndarray:
    return values == ndimage.minimum_filter(values, size=3, mode="nearest")


def section(roy: Sentence) -> Section:
    target, book = roy.y[np.abs(roy.time - R_TIME).argmin()], codebook(15)
    axis = np.linspace(-1, 1, POINTS)
    plane = np.tile(book.parameters[book.distances(target[None]).argmin()], (POINTS, POINTS, 1))
    plane[..., SHOWN[0]], plane[..., SHOWN[1]] = np.meshgrid(axis, axis)
    rows, bends, counts = [], [], []
    with figure("figure2.png", 6.4, 2.9) as drawing:
        for axes, lossy in zip(drawing.subplots(1, 2, sharey=True), (False, True)):
            synthesiser, title = Synthesiser(lossy, BINS), "With losses" if lossy else "Without losses"
            errors = np.sqrt(np.mean((synthesiser(plane.reshape(-1, 4)) - target) ** 2, axis=1)).reshape(POINTS, -1)
            cepstra = synthesiser(book.parameters).reshape(15, 15, 15, 15, -1)
            bends.append(rms(np.array([rms(np.diff(cepstra, 2, axis=axis)) for axis in range(4)])))
            counts.append(_minima(np.sum((cepstra - target) ** 2, axis=-1)).sum())
            rows.append([title, _minima(errors).sum(), counts[-1], f"{bends[-1]:.3f}"])
            filled = axes.contourf(axis, axis, errors, np.linspace(0.1, 0.9, 17), cmap="gray", extend="both")
            axes.plot(*axis[np.argwhere(_minima(errors)).T[::-1]], "r.", markersize=4, clip_on=False)
            axes.set(
                title=title, xlabel=f"parameter {SHOWN[0] + 1}", ylabel="" if lossy else f"parameter {SHOWN[1] + 1}"
            )
        drawing.colorbar(filled, label="rms cepstral error")
    claim = "Losses make the mapping and the cost smoother"
    found = f"curvature {bends[1]:.3f} against {bends[0]:.3f}; {counts[1]} local minima against {counts[0]}"
    return Section(
        "Figure 2: losses",
        [(claim, verdict(bends[1] < bends[0] and counts[1] < counts[0], bends[1] < bends[0]), found)],
        [
            'The target is the [r] of "Roy", and the slice passes through its best codebook entry. Dots mark local '
            "minima. Both tubes radiate at the lips, and the one without losses has "
            f"{LEAST_BANDWIDTH} Hz added to its bandwidths so that the spectrum can be sampled. Curvature is the rms "
            "second difference of the cepstra along the codebook's axes.",
            "![The cost of an r over two parameters](richards/figure2.png)",
            table(["Tube", "Minima in the slice", "Minima in the codebook", "Curvature"], rows),
        ],
    )
