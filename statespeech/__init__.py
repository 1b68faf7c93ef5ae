"""Stochastic state-space filtering, with speech as its flagship use."""

from statespeech.discretisation.solvers.euler_maruyama import EulerMaruyama
from statespeech.discretisation.solvers.implicit_euler import ImplicitEuler
from statespeech.discretisation.solvers.milstein import Milstein
from statespeech.discretisation.solvers.platen import StochasticRungeKutta
from statespeech.errors import ModelError, NumericalError
from statespeech.fitting.fit import fit
from statespeech.fitting.profile import Profile
from statespeech.fitting.result import Fit, FitWarning
from statespeech.gradients.verb import log_likelihood
from statespeech.inference.infer import infer
from statespeech.inference.result import Inference, InferenceWarning
from statespeech.methods.analysis_by_synthesis.method import AnalysisBySynthesis
from statespeech.methods.gaussian.ekf import EKF
from statespeech.methods.gaussian.ensemble import Ensemble
from statespeech.methods.gaussian.ukf import UKF
from statespeech.methods.grid.method import Grid
from statespeech.methods.particle.kushner_stratonovich import KushnerStratonovich
from statespeech.methods.particle.liu_west import LiuWest
from statespeech.methods.particle.zakai import Zakai
from statespeech.methods.switching.forward_backward import RegimePosterior, forward_backward
from statespeech.methods.switching.gaussian_sum import GaussianSum
from statespeech.model.distributions import Gaussian, Independent, Mixture, Samples, Uniform
from statespeech.model.dynamics import Discrete, Event, Jump, second_order
from statespeech.model.mlp import MLP
from statespeech.model.model import Model
from statespeech.model.noise import Density, PerSample, StudentT
from statespeech.model.regimes import Regimes
from statespeech.panels.result import PanelFit
from statespeech.protocols import Method, Proposal, Solver, Step
from statespeech.results import Estimate, Posterior, Prior, Trajectories
from statespeech.streaming.online import Online
from statespeech.streaming.simulator import Simulator
from statespeech.verbs import filter, forward, simulate, smooth

__all__ = [
    "EKF",
    "MLP",
    "UKF",
    "AnalysisBySynthesis",
    "Density",
    "Discrete",
    "Ensemble",
    "Estimate",
    "EulerMaruyama",
    "Event",
    "Fit",
    "FitWarning",
    "Gaussian",
    "GaussianSum",
    "Grid",
    "ImplicitEuler",
    "Independent",
    "Inference",
    "InferenceWarning",
    "Jump",
    "KushnerStratonovich",
    "LiuWest",
    "Method",
    "Milstein",
    "Mixture",
    "Model",
    "ModelError",
    "NumericalError",
    "Online",
    "PanelFit",
    "PerSample",
    "Posterior",
    "Prior",
    "Profile",
    "Proposal",
    "RegimePosterior",
    "Regimes",
    "Samples",
    "Simulator",
    "Solver",
    "Step",
    "StochasticRungeKutta",
    "StudentT",
    "Trajectories",
    "Uniform",
    "Zakai",
    "filter",
    "fit",
    "forward",
    "forward_backward",
    "infer",
    "log_likelihood",
    "second_order",
    "simulate",
    "smooth",
]
