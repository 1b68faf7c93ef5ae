"""Test sounds with known formants, made without any of the package's code."""

from pathlib import Path

import av
import numpy as np
from scipy import signal

SAMPLE = Path(__file__).resolve().parents[2] / "docs" / "sample" / "roy.wav"
AH, EE = (700, 1200, 2500), (300, 2200, 2900)


def vowel(formants=AH, seconds=0.5, pitch=110.0, rate=16_000):
    """A pulse train with a falling spectrum, through a cascade of resonators."""
    t = np.arange(round(seconds * 48_000)) / 48_000
    sound = signal.lfilter([1], [1, -0.98], np.diff(np.floor(t * pitch), prepend=0))
    for hertz in [*formants, *range(3500, 22_000, 1000)]:
        radius = np.exp(-np.pi * (50 + 0.04 * hertz) / 48_000)
        denominator = [1, -2 * radius * np.cos(2 * np.pi * hertz / 48_000), radius**2]
        sound = signal.lfilter([sum(denominator)], denominator, sound)
    sound = signal.resample_poly(sound - sound.mean(), rate, 48_000)
    return 0.5 * sound / np.abs(sound).max()


def encode(target, samples, rate, container, codec):
    """Write one channel to a path or a file object, with FFmpeg."""
    frame = av.AudioFrame.from_ndarray(np.float32([samples]), "flt", "mono")
    frame.sample_rate, frame.pts = rate, 0
    with av.open(target, "w", format=container) as file:
        stream = file.add_stream(codec, rate, layout="mono")
        stream.cctx.bit_rate = 48_000
        file.mux(stream.encode(frame) + stream.encode())


def textgrid(tiers, end=10.0, start=0):
    """The text of a long TextGrid, from (name, [(start, end, label), ...]) for each tier."""
    lines = ['File type = "ooTextFile"', 'Object class = "TextGrid"', "", f"xmin = {start}", f"xmax = {end}"]
    lines += ["tiers? <exists>", f"size = {len(tiers)}", "item []:"]
    for number, (name, intervals) in enumerate(tiers, 1):
        lines += [f"item [{number}]:", 'class = "IntervalTier"', f'name = "{name}"', f"xmin = {start}", f"xmax = {end}"]
        lines += [f"intervals: size = {len(intervals)}"]
        for k, (first, last, label) in enumerate(intervals, 1):
            quoted = label.replace('"', '""')
            lines += [f"intervals [{k}]:", f"xmin = {first}", f"xmax = {last}", f'text = "{quoted}"']
    return "\n".join(lines) + "\n"
