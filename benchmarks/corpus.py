"""Time the corpus job beside a Praat script, and an hour of audio, and write docs/measurements/corpus-speed.md.

Run `python -m benchmarks.corpus` on an idle Linux machine. Every time is that of a whole process, start-up included.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import parselmouth
import soundfile
import soxr

from statespeech import speech

ROOT = Path(__file__).resolve().parents[1]
PRAAT_SCRIPT = """
form Measure
    sentence corpus
    sentence out
endform
files = Create Strings as file list: "files", corpus$ + "/*.wav"
count = Get number of strings
for f to count
    selectObject: files
    name$ = Get string: f
    name$ = name$ - ".wav"
    sound = Read from file: corpus$ + "/" + name$ + ".wav"
    pitch = noprogress To Pitch: 0.01, 60, 650
    selectObject: sound
    formant = noprogress To Formant (burg): 0.01, 5, 5500, 0.025, 50
    frames = Down to Table: "no", "yes", 4, "no", 3, "no", 1, "yes"
    Save as comma-separated file: out$ + "/" + name$ + ".csv"
    grid = Read from file: corpus$ + "/" + name$ + ".TextGrid"
    intervals = Get number of intervals: 2
    rows$ = ""
    for i to intervals
        selectObject: grid
        label$ = Get label of interval: 2, i
        if label$ <> ""
            start = Get start time of interval: 2, i
            end = Get end time of interval: 2, i
            selectObject: pitch
            f0 = Get quantile: start, end, 0.5, "Hertz"
            row$ = name$ + "," + label$ + "," + fixed$ (f0, 1)
            selectObject: formant
            for point to 5
                for k to 4
                    hertz = Get value at time: k, start + (0.05 + 0.15 * point) * (end - start), "hertz", "linear"
                    row$ += "," + fixed$ (hertz, 1)
                endfor
            endfor
            rows$ += row$ + newline$
        endif
    endfor
    appendFile: out$ + "/tokens.csv", rows$
    removeObject: sound, pitch, formant, frames, grid
endfor
"""
PAGE = """# Speed of the corpus job

Written by `python -m benchmarks.corpus` on {cores} cores. Each time is that of a whole process, start-up included,
with the compiled code already on disk.

## A corpus

{files} recordings of read speech ({minutes:.0f} minutes, {tokens:,} tokens), copied from {distinct} aligned ones.
The script, in Praat {praat}, writes a table of Burg formants for each recording, and a row of pitch and formants
at five points for each token. `statespeech track` also writes deviations, lengths and areas.

| Job | Seconds | Times real time | Against Praat |
|---|---|---|---|
{corpus_rows}

## One long recording

| At 48 kHz | Seconds | Peak memory |
|---|---|---|
{long_rows}
"""


def timed(*arguments: object, one_core: bool = False) -> tuple[float, float]:
    """The seconds and peak megabytes of a Python process."""
    cores = sorted(os.sched_getaffinity(0))[: 1 if one_core else None]
    began = time.perf_counter()
    command = [sys.executable, *map(str, arguments)]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, preexec_fn=lambda: os.sched_setaffinity(0, cores))
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"{command} failed")
    return time.perf_counter() - began, usage.ru_maxrss / 1024


def track(source: Path, out: Path, one_core: bool = False) -> tuple[float, float]:
    return timed("-m", "statespeech", "track", source, "--out", out, "--quiet", one_core=one_core)


def time_corpus(recordings: list[Path], minutes: float, work: Path) -> dict[str, object]:
    corpus, files, duration = work / "corpus", 0, 0.0
    corpus.mkdir()
    while duration < 60 * minutes:
        source = recordings[files % len(recordings)]
        for suffix in (".wav", ".TextGrid"):
            shutil.copy(source.with_suffix(suffix), corpus / f"take{files}{suffix}")
        files, duration = files + 1, duration + soundfile.info(source).duration
    (work / "praat").mkdir()
    run_praat = "import sys, parselmouth; parselmouth.praat.run(*sys.argv[1:])"
    seconds = {
        "Praat script": timed("-c", run_praat, PRAAT_SCRIPT, corpus, work / "praat")[0],
        "statespeech, one core": track(corpus, work / "one", one_core=True)[0],
        "statespeech, all cores": track(corpus, work / "all")[0],
        "statespeech again, with nothing changed": track(corpus, work / "all")[0],
    }
    tokens = len(speech.read_tokens(work / "all" / "tokens.csv"))
    if tokens != (work / "praat" / "tokens.csv").read_bytes().count(b"\n"):
        raise SystemExit("Praat and statespeech measured different tokens")
    praat = seconds["Praat script"]
    rows = [f"| {job} | {s:.1f} | {duration / s:.0f} | {praat / s:.1f}x |" for job, s in seconds.items()]
    return {"files": files, "minutes": duration / 60, "tokens": tokens, "corpus_rows": "\n".join(rows)}


def time_long(recording: Path, minutes: int, work: Path) -> str:
    samples, rate = soundfile.read(recording)
    samples = soxr.resample(samples, rate, 48_000)
    with soundfile.SoundFile(work / "long.wav", "w", 48_000, 1) as file:
        while file.frames < minutes * 60 * 48_000:
            file.write(samples)
    seconds, megabytes = track(work / "long.wav", work / "long", one_core=True)
    return f"| {minutes} minutes | {seconds:.1f} | {megabytes:.0f} MB |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--aligned", type=Path, default=ROOT.parent / "shared" / "data" / "aligned", metavar="DIR")
    parser.add_argument("--minutes", type=float, default=20, help="the size of the corpus")
    arguments = parser.parse_args()
    recordings = sorted(arguments.aligned.glob("*.wav"))
    if not recordings:
        raise SystemExit("--aligned must hold WAV files, with TextGrids whose second tier is the phones")
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        track(recordings[0], work / "compiled")
        page = PAGE.format(
            cores=len(os.sched_getaffinity(0)),
            praat=parselmouth.PRAAT_VERSION,
            distinct=len(recordings),
            **time_corpus(recordings, arguments.minutes, work),
            long_rows="\n".join(time_long(recordings[0], minutes, work) for minutes in (6, 60)),
        )
    (ROOT / "docs/measurements/corpus-speed.md").write_text(page, encoding="utf-8")
    print(page)


if __name__ == "__main__":
    main()
