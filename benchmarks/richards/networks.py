"""Figure 3: how well networks of each size learn the 50,625-entry codebook."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

import statespeech as ss
from benchmarks.richards.codebook import codebook
from benchmarks.richards.cost import rms
from benchmarks.richards.report import Section, figure, table, verdict
from statespeech.speech.training.mlp import fit_mlp

#: each net of two layers, and the net of one layer with about as many weights
PAIRS = {(10, 10): (17,), (15, 15): (31,), (20, 20): (48,), (30, 30): (92,)}
LAYERS = [(), (10,), (17,), (24,), (31,), (48,), (92,), *PAIRS]
STEPS = 30_000
FINAL_STEPS = 200_000  # for the one network whose accuracy limits the fit


class Trained(NamedTuple):
    h: ss.MLP  # of the state, so with a tanh in front
    weights: int
    training: float
    validation: float


def name(layers: tuple[int, ...]) -> str:
    return "-".join(map(str, layers)) or "linear"


def train(layers: tuple[int, ...], steps: int, cache: Path | None) -> Trained:
    book = codebook(15)
    held_out, kept = np.split(np.random.default_rng(0).permutation(len(book.states)), [len(book.states) // 10])
    if cache and (path := cache / f"{name(layers)}-{steps}.npz").exists():
        net = ss.MLP.load(path)
    else:
        net = fit_mlp(book.parameters[kept], book.cepstra[kept], layers, steps=steps)
        if cache:
            cache.mkdir(parents=True, exist_ok=True)
            net.save(path)
    errors = net(book.parameters) - book.cepstra
    h = ss.MLP([np.eye(4), *net.weights], [np.zeros(4), *net.biases], states=range(4))
    return Trained(h, sum(array.size for array in net.weights + net.biases), rms(errors[kept]), rms(errors[held_out]))


def section(nets: dict[tuple[int, ...], Trained], final: Trained) -> Section:
    with figure("figure3.png", 5.2, 2.9) as drawing:
        axes = drawing.subplots()
        for depth, label in enumerate(["linear", "one hidden layer", "two hidden layers"]):
            group = {layers: net for layers, net in nets.items() if len(layers) == depth}
            weights, training, validation = zip(*(net[1:] for net in group.values()))
            axes.plot(weights, training, "o-", label=label, markersize=4)
            axes.plot(weights, validation, "kx", markersize=4, label="held out" if depth == 2 else None)
            for layers, net in group.items():
                axes.annotate(name(layers), (net.weights, net.training), (4, 3), textcoords="offset points")
        axes.set(xlabel="weights", ylabel="rms cepstral error", xlim=(0, 1550), ylim=(0, 0.37))
        axes.legend()
    ratios = [nets[two].validation / nets[one].validation for two, one in PAIRS.items()]
    excess = max(net.validation / net.training for net in nets.values()) - 1
    cepstra = codebook(15).cepstra
    return Section(
        "Figure 3: the size of the network",
        [
            (
                "Two hidden layers beat one at equal weights",
                verdict(max(ratios) < 1),
                f"{min(ratios):.0%} to {max(ratios):.0%} of the held-out error",
            ),
            (
                "The networks do not overfit",
                verdict(excess < 0.05),
                f"held-out error at most {excess:.1%} above training",
            ),
        ],
        [
            f"Each network takes {STEPS:,} Adam steps on the 50,625-entry codebook, with 10% held out. The single "
            "layers go beyond the paper's 30 units so that each two-layer network has a rival of its own size. The "
            f"cepstra's own deviation is {rms(cepstra - cepstra.mean(axis=0)):.2f}; the paper's is 0.38. The "
            f"later experiments use a 30-30 network of {FINAL_STEPS:,} steps, with {final.validation:.3f} held out.",
            "![Error against the number of weights](richards/figure3.png)",
            table(
                ["Network", *map(name, nets)],
                [
                    ["Weights", *(net.weights for net in nets.values())],
                    ["Training", *(f"{net.training:.3f}" for net in nets.values())],
                    ["Held out", *(f"{net.validation:.3f}" for net in nets.values())],
                ],
            ),
        ],
    )
