"""Who speaks in a TextGrid, when, and on which channel."""

import re
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from statespeech.speech.io.channels import band_power
from statespeech.speech.io.textgrids import Tier
from statespeech.speech.measurement.intervals import merged, time_within
from statespeech.speech.measurement.labels import is_pause
from statespeech.speech.measurement.selection import PHONE_TIER, WORD_TIER, speaker_of

STEP = 0.02  # s between the levels of a channel
BAND = 250, 3500  # Hz in which they are taken: above hum, and below hiss
LEAST_ALONE = 0.2  # s of speech with nobody else, from which a speaker's level in each channel is known
AUDIBLE = 4.0  # times the power of a channel's background
CLEARLY = 2.0  # ratios of power that differ by less are the same
MASKS = 0.1  # a voice with this share of another's power disturbs its formants
REMARKS = re.compile(r"\b(?:notes?|comments?|remarks?|pauses?|silences?)\b", re.IGNORECASE)  # tiers that hold no sound


class Speaker(NamedTuple):
    """The tiers of one voice."""

    name: str
    tiers: list[Tier]
    turns: np.ndarray  #: (n, 2): the stretches in which they speak, in order and apart


class SpeakerChannel(NamedTuple):
    """Where a speaker is heard."""

    channel: int
    power: np.ndarray | None = None  #: (channels,) while they speak alone; None if they never do

    def masks(self, other: SpeakerChannel, channel: int) -> bool:
        """Whether this voice disturbs the other in a channel."""
        if self.channel == channel or self.power is None or other.power is None:
            return self.channel == channel
        return bool(self.power[channel] > MASKS * other.power[channel])


def speakers_in(grid: Sequence[Tier], chosen: Sequence[Tier]) -> list[Speaker]:
    """Everybody who has a tier, in the order of their first tiers.

    Tiers that name no speaker have the same one if they coincide, as one person's words and phones do. Any tier that is
    not chosen, nor one of words or phones, is a voice only if it lies mostly outside the others' turns.
    """
    words = [tier for tier in grid if WORD_TIER.fullmatch(tier.name)]
    known = [tier for tier in grid if tier not in words and (tier in chosen or PHONE_TIER.fullmatch(tier.name))] + words
    found: list[Speaker] = []
    for tier in known:
        name = speaker_of(tier)
        turns = _turns([tier])
        least = 0 if name or words == [tier] else 0.5 if tier in words else 0.8
        shared = {k: _shared(one.turns, turns) for k, one in enumerate(found) if one.name == name}
        if shared and shared[place := max(shared, key=shared.__getitem__)] >= least:
            found[place] = Speaker(name, tiers := [*found[place].tiers, tier], _turns(tiers))
        else:
            found.append(Speaker(name, [tier], turns))
    for tier in (tier for tier in grid if tier not in known and chosen and not REMARKS.search(tier.name)):
        turns = _turns([tier])
        if all(_shared(one.turns, turns) < 0.5 and one.name != tier.name for one in found):
            found.append(Speaker("", [tier], turns))
    return sorted(found, key=lambda one: min(tier.number for tier in one.tiers))


def _turns(tiers: Iterable[Tier]) -> np.ndarray:
    return merged(interval[:2] for tier in tiers for interval in tier.intervals if not is_pause(interval.label))


def _shared(first: np.ndarray, second: np.ndarray) -> float:
    """The share of the shorter that lies in the longer."""
    shorter = min(np.diff(first).sum(), np.diff(second).sum())
    return float(time_within(first, second).sum() / shorter) if shorter else 1.0


def channel_levels(blocks: Iterable[np.ndarray], rate: float) -> tuple[np.ndarray, np.ndarray]:
    """The middle (T,) in seconds and the power (T, channels) of every stretch of about 20 ms."""
    width = round(STEP * rate)
    edges = np.array([round(hertz * STEP) for hertz in BAND])
    position = 0
    times, power = [], []
    for block in blocks:
        power.append(band_power(block, width, edges)[:, 0])
        times.append((position + min(width, len(block)) * (np.arange(len(power[-1])) + 0.5)) / rate)
        position += len(block)
    return np.concatenate(times), np.concatenate(power)


def assign_channels(
    speakers: Sequence[Speaker], times: np.ndarray, power: np.ndarray, distinct: Callable[[], list[int]]
) -> list[SpeakerChannel] | None:
    """Each speaker's channel: the one where they stand out most from the others, which no microphone's gain changes.

    Those who never speak alone take the channels that are left, in order, as in the Montreal Forced Aligner. `distinct`
    gives the channels that hold different sounds. The result is None if all that does not settle it.
    """
    speaking = np.array([np.searchsorted(one.turns.ravel(), times) % 2 == 1 for one in speakers])
    alone = speaking & (speaking.sum(axis=0) == 1)
    background = np.percentile(power, 10, axis=0) + 1e-9 * power.max() + 1e-300

    def level(frames: np.ndarray) -> np.ndarray:
        return np.maximum(power[frames].sum(axis=0) / max(frames.sum(), 1) - background, background)

    is_known = alone.sum(axis=1) * STEP >= LEAST_ALONE
    own = np.array([level(alone[k] if is_known[k] else speaking[k]) for k in range(len(speakers))])
    assigned: dict[int, SpeakerChannel] = {}
    for k in np.flatnonzero(is_known & (own > AUDIBLE * background).any(axis=1)).tolist():
        rest = np.delete(own, k, axis=0).max(axis=0) if len(speakers) > 1 else level(~speaking[k])
        contrast = np.where(own[k] > AUDIBLE * background, own[k] / rest, 0)
        # With one transcript, a second channel that also follows it may be an electroglottograph.
        if len(speakers) == 1 and ((contrast > CLEARLY).sum() != 1 or (~speaking[k]).sum() * STEP < LEAST_ALONE):
            return None
        assigned[k] = SpeakerChannel(int(np.argmax(power.sum(axis=0) * (contrast * CLEARLY >= contrast.max()))), own[k])
    if unknown := [k for k, one in enumerate(speakers) if k not in assigned and len(one.turns)]:
        free = sorted(set(distinct()) - {one.channel for one in assigned.values()}) or sorted(distinct())
        if len(free) > len(unknown):
            return None
        assigned |= {k: SpeakerChannel(free[place * len(free) // len(unknown)]) for place, k in enumerate(unknown)}
    return [assigned.get(k, SpeakerChannel(-1)) for k in range(len(speakers))]
