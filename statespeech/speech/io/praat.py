"""Praat's Formant files."""

import math
from os import PathLike

from statespeech.speech.io.atomic import replacing
from statespeech.speech.result import Track


def write_formant(track: Track, path: str | PathLike[str]) -> None:
    """Write a track's formants as a Praat Formant object. Bandwidths are not measured, so they are undefined."""
    first = float(track.time[0])
    count = len(track)
    step = float(track.time[-1] - first) / (count - 1) if count > 1 else 0.01
    header = [first, first + count * step, count, step, first, track.formants.shape[1]]
    with replacing(path) as partial, open(partial, "w", encoding="ascii") as file:
        file.write('File type = "ooTextFile"\nObject class = "Formant 2"\n\n' + "".join(f"{x:.12g}\n" for x in header))
        for formants in track.formants:
            # Praat numbers a frame's formants by position, so the list stops at the first one that is missing.
            known = next((k for k, hertz in enumerate(formants) if math.isnan(hertz)), len(formants))
            file.write(f"{int(known > 0)}\n{known}\n" + "".join(f"{f:.1f}\n--undefined--\n" for f in formants[:known]))
