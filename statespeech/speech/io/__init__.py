"""Files: audio, TextGrids, CSV tables and Praat's Formant objects."""
