"""Which phone is being said: a network's evidence in each frame, and the chain of regimes that weighs it."""
