"""Hillenbrand's twelve vowels, recognised from audio by statespeech and by the baseline."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import soundfile

from benchmarks.speaking import baseline
from benchmarks.speaking.baseline import Baseline, Settings
from statespeech.speech.recognition import hear, learn

FOLDS = 5
WARPS = (1.0, 1.1, 1.2, 1.3, 1.4)
# What `tune` chose.
FOR_ALL, FOR_MEN, FOR_WARPING = Settings(16, states=5, mixtures=3), Settings(16), Settings(centred=True)


class Corpus:
    """A token's name, such as w07ae, is its speaker's group and number and then its vowel."""

    def __init__(self, folder: Path) -> None:
        self.files = sorted((folder / "wav").glob("*.wav"))
        self.samples = [soundfile.read(file)[0] for file in self.files]
        self.group, self.speaker, self.label = np.array([(f.stem[0], f.stem[:3], f.stem[3:]) for f in self.files]).T
        #: The tokens on which both recognisers' settings were chosen: those of every second adult.
        self.development = np.isin(self.speaker, np.unique(self.speaker[np.isin(self.group, ["m", "w"])])[::2])

    def by_baseline(self, train: np.ndarray, test: np.ndarray, settings: Settings, warps: tuple = (1.0,)) -> np.ndarray:
        """Whether each test token is recognised."""
        model = Baseline([(self.samples[k], self.label[k]) for k in train.nonzero()[0]], settings)
        return model.recognise([self.samples[k] for k in test.nonzero()[0]], warps) == self.label[test]

    def cross_validated(self, recognise: Callable[[np.ndarray, np.ndarray], np.ndarray]) -> np.ndarray:
        """Each token's result, from a model that was trained on the speakers of the other folds."""
        fold = np.unique(self.speaker, return_inverse=True)[1] % FOLDS
        results = np.concatenate([recognise(fold != k, fold == k) for k in range(FOLDS)])
        return results[np.argsort(np.argsort(fold, kind="stable"))]


def tune(folder: Path) -> None:
    """Print the baseline's best settings for each task, scored on the development speakers only."""
    corpus = Corpus(folder)
    men, women = corpus.group == "m", corpus.development & (corpus.group == "w")
    tasks = {
        "FOR_ALL": (~corpus.development, corpus.development, (1.0,)),
        "FOR_MEN": (men, women, (1.0,)),
        "FOR_WARPING": (men, women, WARPS),
    }
    for name, (train, test, warps) in tasks.items():

        def errors(settings: Settings, train=train, test=test, warps=warps) -> int:
            count = int((~corpus.by_baseline(train, test, settings, warps)).sum())
            print(f"  {count} of {test.sum()} wrong with {settings}", flush=True)
            return count

        print(name, "=", baseline.tune(errors))


def report(folder: Path) -> str:
    corpus = Corpus(folder)
    heard = [hear(file) for file in corpus.files]

    def ours(train: np.ndarray, test: np.ndarray) -> np.ndarray:
        recogniser = learn((heard[k], corpus.label[k]) for k in train.nonzero()[0])
        answers = [recogniser.recognise(heard[k]) for k in test.nonzero()[0]]
        return np.c_[[answer.label for answer in answers] == corpus.label[test], [each.probability for each in answers]]

    def cell(right: np.ndarray) -> str:
        return f"{right.mean():.1%} ({len(right) - right.sum():.0f} wrong)"

    right, probability = corpus.cross_validated(ours).T
    theirs = corpus.cross_validated(lambda train, test: corpus.by_baseline(train, test, FOR_ALL))
    men, children = corpus.group == "m", np.isin(corpus.group, ["b", "g"])
    warped = corpus.by_baseline(men, children, FOR_WARPING, WARPS)
    subsets = {"All": corpus.group != "", "Not used to choose settings": ~corpus.development}
    subsets |= {"Men": men, "Women": corpus.group == "w", "Children": children}
    rows = "\n".join(f"| {name} | {k.sum()} | {cell(right[k])} | {cell(theirs[k])} |" for name, k in subsets.items())
    return f"""## Vowels of unseen speakers

The /hVd/ words of Hillenbrand, Getty, Clark & Wheeler (1995): 12 vowels by each speaker, from the audio alone, with no
marked boundaries. Each word is recognised alone, with nothing known of its speaker. Hillenbrand's listeners reached
about 95%. The speakers are cross-validated in {FOLDS} folds.

| Speakers | Words | statespeech | MFCC GMM-HMM |
|---|---|---|---|
{rows}

The mean probability that statespeech gave its answers was {probability.mean():.1%}.

### From men to children

| Trained on the men, tested on the children's {children.sum()} words | Right |
|---|---|
| statespeech | {cell(ours(men, children)[:, 0])} |
| MFCC GMM-HMM | {cell(corpus.by_baseline(men, children, FOR_MEN))} |
| MFCC GMM-HMM, with the likeliest frequency warp from 1 to {WARPS[-1]} | {cell(warped)} |

Both recognisers' settings were chosen by their scores on every second adult, and on no child. The baseline is
hmmlearn's, left to right, on MFCCs and their deltas. `--tune` searches its cepstra, band, states, mixtures,
covariances, trimming and mean subtraction afresh for each of its three tasks. statespeech also hears pitch, which the
baseline does not. Its tracker was trained on synthetic speech only, but its errors on this whole corpus guided its
design.
"""
