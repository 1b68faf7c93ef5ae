"""The one loop that takes any run through its data, chunk by chunk.

A run keeps its state in plain arrays and keys its random numbers by absolute step, so where the chunks end makes no
difference to its results. Between chunks Python is in control, which is what lets Ctrl-C and the progress bar work.
"""

import time
from typing import Any

from statespeech.model.series import Series

FIRST_CHUNK = 2  # samples, which show how long an interval takes; later chunks are sized by the clock
CHUNK_SECONDS = 0.1
PATIENCE_SECONDS = 2.0  # before a progress bar appears


def drive(run: Any, series: Series, record: Any = None) -> Any:
    """Run through a whole series, and return the record.

    `run.record(length)` makes room for the results, unless a record is given. `run.advance(chunk, record, offset)`
    takes in the next samples, and writes their results from row `offset` on.
    """
    length, whole = len(series.t), series.whole()
    record = run.record(length) if record is None else record
    done, size, bar, began = 0, FIRST_CHUNK, None, time.perf_counter()
    try:
        while done < length:
            end, chunk_began = min(done + size, length), time.perf_counter()
            run.advance(whole.part(done, end), record, done)
            now = time.perf_counter()
            size = max(1, int(size * min(CHUNK_SECONDS / (now - chunk_began + 1e-9), 8 if done else 256)))
            if bar is not None:
                bar.update(end - done)
            elif done and end < length and now - began > PATIENCE_SECONDS:
                from tqdm import tqdm

                bar = tqdm(total=length, initial=end, unit=" samples", leave=False, disable=None)  # only on a terminal
            done = end
    finally:
        if bar is not None:
            bar.close()
    return record
