"""Train speech models, with JAX and optax. Nothing that tracks, speaks or recognises needs this package."""

from statespeech.speech.training.mlp import fit_layers, fit_mlp, minimise
from statespeech.speech.training.own_models import train_model

__all__ = ["fit_layers", "fit_mlp", "minimise", "train_model"]
