"""Choose the channel that holds the speech. Channels are never mixed: a mix can cancel or blend two voices."""

from collections.abc import Iterable

import numpy as np

NAMES = {"left": 0, "right": 1}
WINDOW_SECONDS = 0.064
BAND_EDGES = np.arange(4, 257, 28)  # bins of that window: nine bands from 60 Hz to 4 kHz
MOST_WINDOWS = 4000
DEAD_DB = 40  # below the strongest channel
FAINT_DB = 15  # this far below it, a channel whose level never changes holds only hiss or hum
ALIKE_DB = 5  # two microphones on one voice give spectrograms whose difference has less spread than this


def named_channel(channel: int | str, count: int) -> int:
    """The index of a channel given by number, counting from 0, or as "left" or "right"."""
    index = NAMES.get(channel) if isinstance(channel, str) else channel
    if not isinstance(index, int | np.integer) or not 0 <= index < count:
        raise ValueError(f"there is no channel {channel!r}: it has {count}, counted from 0")
    return int(index)


def only_channel(distinct: list[int]) -> int:
    """The one channel that `distinct_channels` found. If there are more, the user must choose."""
    strongest, *others = distinct
    if others:
        first, second = sorted((strongest, others[0]))
        raise ValueError(
            f"channels {first} and {second} hold different sounds, perhaps two speakers: "
            f"choose one with --channel {first} or channel={first} (0 is left, 1 is right)"
        )
    return strongest


def distinct_channels(blocks: Iterable[np.ndarray], rate: float, length: int) -> list[int]:
    """Of (n, channels) blocks that come to about `length` samples, by comparing the channels' coarse spectrograms."""
    width = round(WINDOW_SECONDS * rate)
    stride = -(-length // (width * MOST_WINDOWS))
    power = np.concatenate([band_power(block, width, BAND_EDGES, stride) for block in blocks])
    bands, levels, overall = (10 * np.log10(x + 1e-300) for x in (power, power.sum(1), power.sum((0, 1))))
    strongest, deficit = int(overall.argmax()), overall.max() - overall
    steady = np.ptp(np.percentile(levels, [10, 95], axis=0), axis=0) < 6
    loud = bands > bands.max(axis=(0, 1)) - 30
    found = [strongest]
    for other in np.flatnonzero(deficit < np.where(steady, FAINT_DB, DEAD_DB)).tolist():
        differences = ((bands[..., other] - bands[..., one])[loud[..., other] | loud[..., one]] for one in found)
        if all(difference.std() > ALIKE_DB for difference in differences):
            found.append(other)
    return found


def band_power(block: np.ndarray, width: int, edges: np.ndarray, stride: int = 1) -> np.ndarray:
    """The power (windows, bands, channels) between these bins, in every `stride`-th Hann window of (n, channels)."""
    from scipy import fft

    size = min(width, len(block))
    windows = block[: len(block) // size * size].reshape(-1, size, block.shape[1])[::stride].transpose(0, 2, 1).copy()
    windows -= windows.mean(axis=2, keepdims=True, dtype=float).astype(np.float32)
    spectra = fft.rfft(windows * np.hanning(size).astype(np.float32), width)[..., edges[0] : edges[-1]]
    return np.add.reduceat(np.square(np.abs(spectra), dtype=float), edges[:-1] - edges[0], axis=2).transpose(0, 2, 1)
