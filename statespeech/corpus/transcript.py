"""The speakers and tokens that a selection finds in one recording's TextGrid, before anything is measured."""

from pathlib import Path

from statespeech.speech.io.textgrids import Tier
from statespeech.speech.measurement.selection import Selection, Token
from statespeech.speech.measurement.speakers import speakers_in


class Transcript:
    """Where a tier does not name its speaker, the recording's folder does."""

    def __init__(self, audio: Path, grid: list[Tier], selection: Selection) -> None:
        self._folder = audio.absolute().parent.name
        self._grid, self._selection = grid, selection
        self.tiers = selection.chosen_tiers(grid) if grid else []  #: those to measure
        self.speakers = speakers_in(grid, self.tiers)  #: everybody, measured or not
        #: The numbers of the speakers who have one of those tiers.
        self.measured = [k for k, one in enumerate(self.speakers) if any(tier in self.tiers for tier in one.tiers)]

    def tokens(self, tier: Tier) -> list[Token]:
        """A tier's selected tokens, each with a speaker."""
        tokens = list(self._selection.tokens_of(tier, self._grid))
        if not tokens or tokens[0].speaker:
            return tokens
        # The folder's name alone would pool two people.
        name = f"{self._folder}/{tokens[0].tier}" if len(self.measured) > 1 else self._folder
        return [token._replace(speaker=name) for token in tokens]
