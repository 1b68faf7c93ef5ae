"""The methods. Each sees a model only as a transition and an observation, and runs under `driver`."""
