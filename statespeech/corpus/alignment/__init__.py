"""Align a corpus to its transcripts, laid out as for the Montreal Forced Aligner, and write TextGrids."""
