"""Stochastic state-space filtering, with speech as its flagship use."""

from statespeech.errors import ModelError, NumericalError
from statespeech.methods.analysis_by_synthesis import AnalysisBySynthesis
from statespeech.methods.ekf import EKF
from statespeech.methods.particle_filters import KushnerStratonovich, Zakai
from statespeech.model.dynamics import Discrete, second_order
from statespeech.model.mlp import MLP
from statespeech.model.model import Model
from statespeech.model.noise import Density, PerSample, StudentT
from statespeech.model.regimes import Regimes
from statespeech.model.starts import Gaussian
from statespeech.regimes.gaussian_sum import GaussianSum
from statespeech.results import Posterior, Trajectories
from statespeech.streaming.online import Estimate, Online
from statespeech.streaming.simulator import Simulator
from statespeech.verbs import filter, simulate, smooth

__all__ = [
    "EKF",
    "MLP",
    "AnalysisBySynthesis",
    "Density",
    "Discrete",
    "Estimate",
    "Gaussian",
    "GaussianSum",
    "KushnerStratonovich",
    "Model",
    "ModelError",
    "NumericalError",
    "Online",
    "PerSample",
    "Posterior",
    "Regimes",
    "Simulator",
    "StudentT",
    "Trajectories",
    "Zakai",
    "filter",
    "second_order",
    "simulate",
    "smooth",
]
