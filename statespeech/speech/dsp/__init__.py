"""Signal processing: framing, linear prediction, PLP, pitch, and the detection of clipping."""
