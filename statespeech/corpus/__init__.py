"""From folders of recordings and TextGrids to tables and figures, on all cores or on a cluster."""

from statespeech.corpus.alignment.aligning import AlignmentReport, align
from statespeech.corpus.measurement import Measurement
from statespeech.corpus.measuring import Report, measure
from statespeech.corpus.settings import Settings

__all__ = ["AlignmentReport", "Measurement", "Report", "Settings", "align", "measure"]
