"""What one row of timings cannot show: waiting for the compiler, overhead, and a second core.

Each figure comes from a new process, so that it meets the caches as a user's would.
"""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import soundfile

SAMPLE = Path(__file__).parents[2] / "docs" / "sample" / "roy.wav"
PRELUDE = """
import time, timeit, numpy as np, statespeech as ss
from benchmarks.speed.models import PENDULUM, VOLATILITY
def best(job, repeat=5):
    job()
    return min(timeit.repeat(job, number=1, repeat=repeat))
"""
NEW_MODEL = """
t, y = PENDULUM.data(100)
ss.filter(PENDULUM.model(), t, y, ss.EKF())
began = time.perf_counter()
g, h = lambda x, t: np.array([x[1], np.tanh(x[0]) - x[1] ** 3]), lambda x, t: np.exp(x[:1])
model = ss.Model(g, h, [0.1, 1], 1, [0, 0])
ss.filter(model, t, y, ss.EKF())
print(time.perf_counter() - began)
"""
OVERHEAD = """
(t, y), model = PENDULUM.data(1000), PENDULUM.model()
job = lambda n: {call}
short, long = (best(lambda: job(n), 200) for n in (100, 1000))
print(short - (long - short) / 9)
"""
CALLS = {
    "simulate": "ss.simulate(model, t[:n])",
    "EKF": "ss.filter(model, t[:n], y[:n], ss.EKF())",
    "100 particles": "ss.filter(model, t[:n], y[:n], ss.Zakai(100), seed=0)",
}
LARGE = {
    "filter": "(t, y), model = VOLATILITY.data(200), VOLATILITY.model()\n"
    "print(best(lambda: ss.filter(model, t, y, ss.Zakai(100_000), seed=0)))",
    "simulation": "model = PENDULUM.model()\n"
    "print(best(lambda: ss.simulate(model, np.arange(20.0), 100_000, step=0.02, seed=0)))",
}


def _python(cores: set[int], *arguments: str, **environment: str) -> str:
    command = ["taskset", "-c", ",".join(map(str, cores)), sys.executable, *arguments]
    return subprocess.run(command, env=os.environ | environment, check=True, capture_output=True, text=True).stdout


def _figures(cores: set[int], program: str, **environment: str) -> list[float]:
    return [float(word) for word in _python(cores, "-c", PRELUDE + program, **environment).split()]


def measure(cores: set[int]) -> Iterator[tuple[str, str, str]]:
    """What was measured, the figure, and its target."""
    one = {min(cores)}
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        short, empty = str(work / "short.wav"), {"STATESPEECH_CACHE": str(work / "models")}
        samples, rate = soundfile.read(SAMPLE)
        soundfile.write(short, np.resize(samples, 3 * rate), rate)
        for run, target in (("First", "under 30 s"), ("Second", "under 2 s")):
            began = time.perf_counter()
            command = "-m", "statespeech", "track", short, "--out", str(work / run)
            _python(cores, *command, NUMBA_CACHE_DIR=str(work / "kernels"), **empty)
            yield f"{run} `statespeech track` of a 3 s file, in all", f"{time.perf_counter() - began:.1f} s", target
        for state, target in (("new", "under 1.5 s"), ("from the cache", "under 0.2 s")):
            yield (
                f"A small model, {state}, to its first result",
                f"{_figures(one, NEW_MODEL, **empty)[0]:.2f} s",
                target,
            )
        for name, call in CALLS.items():
            overhead = _figures(one, OVERHEAD.format(call=call))[0]
            yield f"Overhead of a call on 100 steps: {name}", f"{overhead * 1e3:.2f} ms", "under 0.6 ms"
        for name, program in LARGE.items() if len(cores) > 1 else ():
            gain = _figures(one, program)[0] / _figures(set(sorted(cores)[:2]), program)[0]
            yield f"Two cores against one: a {name} of 100,000", f"{gain:.2f}x", "1.7x"
