"""Train speech models, with JAX and optax. Nothing that tracks, speaks or recognises needs this package."""

from statespeech.speech.training.mlp import fit_mlp
from statespeech.speech.training.own_models import train_model

__all__ = ["fit_mlp", "train_model"]
