"""The speech models' vector loops, in float32 and fixed point. A frame's result never depends on its row."""
