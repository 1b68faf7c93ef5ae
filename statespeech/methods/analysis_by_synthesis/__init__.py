"""The most probable path, by Richards et al.'s analysis-by-synthesis."""
