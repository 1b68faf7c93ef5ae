"""From folders of recordings and TextGrids to tables and figures, on all cores or on a cluster."""

from statespeech.corpus.job import Settings
from statespeech.corpus.measuring import Report, measure

__all__ = ["Report", "Settings", "measure"]
