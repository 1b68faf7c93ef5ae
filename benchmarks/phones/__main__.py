"""Score alignment and phone recognition, and write docs/measurements/phones.md: python -m benchmarks.phones DATA"""

import sys
from collections.abc import Iterable
from pathlib import Path

from benchmarks.accuracy_sets import CONDITIONS
from benchmarks.phones import scores, sets

PAGE = Path(__file__).resolve().parents[2] / "docs/measurements/phones.md"
CHECKS = "Own text refused | Own text reported | Other text refused | Wrong word reported | Wrong word doubted"


def table(heads: str, rows: Iterable[list[str]]) -> str:
    cells = heads.split(" | ")
    return "\n".join(f"| {' | '.join(row)} |" for row in [cells, ["---"] * len(cells), *rows])


def page(data: Path) -> str:
    timit = {condition: sets.timit(data, condition) for condition in CONDITIONS}
    unseen = {f"TIMIT, {condition}": sets.halves(sentences)[1] for condition, sentences in timit.items()}
    children, adults = sets.learners(data, are_children=True), sets.learners(data, are_children=False)
    learners = {"Learners, children": children, "Learners, adults": adults}
    everyone = {f"TIMIT, {condition}": sentences for condition, sentences in timit.items()}
    onsets = [[name, *scores.onsets(everyone[name]), scores.onsets(unseen[name])[0]] for name in unseen]
    checks = [[name, f"{len(own)}", *scores.checks(own)] for name, own in (everyone | learners).items()]
    errors = [[name, *scores.phone_errors(own)] for name, own in (everyone | learners).items()]
    return f"""# Alignment and phone recognition

`python -m benchmarks.phones DATA` writes this page. The sentences are {len(timit["clean"])} of TIMIT's, with the
phones that its transcribers marked (Linguistic Data Consortium 1993), and some by learners of English in speechocean762
(Zhang et al. 2021). No network was trained on them. "Noise" and "telephone" are as in [Accuracy](accuracy.md), and
speeds are in [Performance](performance.md).

## Onsets

`align` is given the sentence as written. The errors are those of the phones that both transcriptions share. Half of the
16 speakers set twelve constants, which move boundaries to the transcribers' convention, so the last column has the
other half alone. On the clean sentences, PocketSphinx 5 is out by 18.5 ms, with 71% within 20 ms.

{table("Speech | Mean error | Within 20 ms | Phones shared | Mean error, other speakers", onsets)}

## Transcripts that do not match

Each sentence is aligned to its own text, to another sentence's, and to its own with one word replaced. A text is
reported if it is refused or has any `mismatches`, and a word is doubted if it is not found or its confidence is under
0.5. The learners often do mispronounce their text. Half of each set's speakers set the four weights of the confidence.

{table(f"Speech | Sentences | {CHECKS}", checks)}

## Phone errors

Substitutions, insertions and deletions over 39 phones. "No filter" takes each frame's likeliest phone, with no chain.
The learners' sentences have no marked phones, so they are compared with the dictionary's, and their accents count as
errors. The networks learn from dictionary pronunciations, whereas TIMIT's transcribers wrote what they heard.

{table("Speech | `decode` | No filter", errors)}

Whether the probabilities of the decoded phones hold, on the clean sentences:

{table("Probability | Phones | Mean stated | Right", scores.reliability(timit["clean"]))}
"""


if __name__ == "__main__":
    PAGE.write_text(page(Path(sys.argv[1])), encoding="utf-8")
