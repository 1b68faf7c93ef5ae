"""The measurements behind docs/synthesis-and-recognition-figures.md."""
