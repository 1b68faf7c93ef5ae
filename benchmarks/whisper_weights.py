"""Fit the three constants by which `resonance.voicing` tells a whisper: python -m benchmarks.whisper_weights DATA

The speech is from LibriSpeech (Panayotov et al. 2015), Rhasspy's Kathleen and speechocean762 (Zhang et al. 2021).
"""

import sys
from pathlib import Path

import numpy as np
from scipy import optimize

from benchmarks import accuracy_sets as sets
from benchmarks import accuracy_voices as voices
from statespeech import speech
from statespeech.speech.models.resonance import coarse_network, harmonics, poles, spectra, voicing

LOST = 0.003  # the share of voiced frames that the threshold may cost


def evidence(token: sets.Token) -> tuple[np.ndarray, np.ndarray]:
    """Each frame's odds, harmonics and pulses (T, 3), and whether it passes the other tests of a voice."""
    samples = speech.Recording(token.samples, token.rate).samples(spectra.RATE)
    analysis = spectra.analyse(spectra.pre_emphasise(samples), token.rate / 2)
    coarse = coarse_network.estimate(speech.load_model("resonance").front_end.layers, analysis)
    source = harmonics.measure(analysis)
    pulses = poles.measure(analysis, token.rate / 2, coarse.hertz).impulsiveness
    signs = voicing.phonation_evidence(coarse, source, pulses)
    passes = voicing.is_speech(analysis.logs, analysis.level, signs[0], coarse.spread, source.periodicity)
    return np.column_stack(signs), passes


def main(data: Path) -> None:
    rng, words = np.random.default_rng(1), sets.vowels(data)
    paths = sorted(data.glob("transcribed/**/*.opus"))
    spoken = [voices.recorded(paths[k]) for k in rng.choice(len(paths), 120, replace=False)]
    made = {"creaky": (45, 130), "whispered": (100, 250)}
    creaky, whispered = ([v.token for v in voices.held_vowels(words, made[kind], 100, rng, kind)] for kind in made)
    groups = []
    for tokens in spoken + creaky, [voices.whispered(token, rng) for token in spoken] + whispered:
        heard = (evidence(sets.degraded(token, condition, rng)) for token in tokens for condition in sets.CONDITIONS)
        groups.append(np.concatenate([table[passes] for table, passes in heard]))
    voiced, unvoiced = groups

    def loss(weights: np.ndarray) -> float:
        return sum(np.logaddexp(0, sign * (x @ weights[:3] - weights[3])).mean() for sign, x in zip((-1, 1), groups))

    weights = optimize.minimize(loss, np.zeros(4)).x
    weights = weights[:3] / weights[0]
    threshold = np.quantile(voiced @ weights, LOST)
    print(f"HARMONIC_WEIGHT, PULSE_WEIGHT, WHISPER_ODDS = {weights[1]:.0f}, {weights[2]:.0f}, {threshold:.1f}")
    print(f"{np.mean(unvoiced @ weights > threshold):.1%} of the whispered frames would be voiced")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
