"""The speech models as they run. What trains them is in `statespeech.speech.training`."""
