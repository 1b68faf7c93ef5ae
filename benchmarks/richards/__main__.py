"""Reproduce the experiments of Richards et al., and write docs/measurements/richards.md. It takes three minutes."""

import argparse
import os
import platform
import textwrap
from pathlib import Path

INTRODUCTION = """Richards, Bridle, Hunt and Mason (1997) estimate vocal tract shapes by analysis-by-synthesis through a
small network. `python -m benchmarks.richards` repeats their experiments and writes this page; it needs the `train`
extra, and the recordings in `--data`. To use the method yourself, see
[analysis-by-synthesis](../guides/analysis-by-synthesis.md)."""

METHOD = """The true synthesiser is a lossy 17.5 cm tube with four parameters of the Distinctive Regions Model, a source
that falls 6 dB an octave, and ten RPS-weighted PLP cepstra up to 4 kHz. It judges every fit. The paper gives neither
its tie between the eight regions nor its k, a₁ and a₂, so these are ours: k = {second.k}, a₁ = {second.a1} and
a₂ = {second.a2}, on the artanh of each parameter. Dynamic programming allows only first-order dynamics, so comparisons
with it use k = {first.k} and a₁ = {first.a1}. Error is the rms over cepstra, and cost is eq. 1."""

DATA = """Real speech is the {frames:,} voiced frames of {count} recordings, joined up within each: CMU ARCTIC (Carnegie
Mellon University), LibriSpeech (Panayotov et al. 2015), speechocean762 (Zhang et al. 2021) and LibriVox readings. Each
voice is slowed by up to 30% to suit the tube's length. Times are CPU time on one core of {processor}."""


def processor() -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    return next((line.split(": ")[1] for line in lines if line.startswith("model name")), platform.machine())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path(__file__).resolve().parents[3] / "shared" / "data")
    parser.add_argument("--networks", type=Path, help="keep the trained networks in this folder, and reuse them")
    arguments = parser.parse_args()
    if not (arguments.data / "speech" / "cmu_arctic").is_dir():
        parser.error(f"{arguments.data} has no speech/cmu_arctic: give --data the folder of recordings")
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})  # before any library counts the cores

    from benchmarks.richards import filters, landscape, networks, race, sentences, starts, true_fit
    from benchmarks.richards.codebook import codebook
    from benchmarks.richards.cost import FIRST_ORDER, SECOND_ORDER
    from benchmarks.richards.report import PAGE, table

    roy, real = sentences.read(sentences.ROY), sentences.read_all(arguments.data)
    sized = {layers: networks.train(layers, networks.STEPS, arguments.networks) for layers in networks.LAYERS}
    nets = sized | {(30, 30): networks.train((30, 30), networks.FINAL_STEPS, arguments.networks)}
    searched = [codebook(15).path(sentence.y, FIRST_ORDER, reach=7) for sentence in real]
    sections = [
        landscape.section(roy),
        networks.section(sized, nets[30, 30]),
        starts.section([nets[layers].h for layers in [(), (10, 10), (30, 30)]], roy, real, searched),
        true_fit.section(nets, real, searched),
        race.section(nets[30, 30].h, [sentence.y for sentence in real if "arctic" in sentence.name]),
        filters.section(),
    ]
    claims = table(["The paper's claim", "Holds for us", "Our figure"], (row for one in sections for row in one.claims))
    blocks = ["# Reproducing Richards et al.", INTRODUCTION, claims, "## Method"]
    blocks.append(METHOD.format(first=FIRST_ORDER, second=SECOND_ORDER))
    blocks.append(DATA.format(frames=sum(len(one.y) for one in real), count=len(real), processor=processor()))
    for section in sections:
        blocks += [f"## {section.title}", *section.blocks]
    wrap = textwrap.TextWrapper(120, break_on_hyphens=False).fill
    PAGE.write_text("\n\n".join(block if block[0] in "|!" else wrap(block) for block in blocks) + "\n", "utf-8")
    print(claims)


main()
