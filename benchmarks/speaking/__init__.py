"""The measurements behind docs/measurements/synthesis-and-recognition.md."""
