"""Which method runs when a model has regimes."""

from statespeech.errors import ModelError
from statespeech.methods.gaussian.ekf import EKF
from statespeech.methods.particle.particle_filter import ParticleFilter
from statespeech.methods.switching.gaussian_sum import GaussianSum
from statespeech.methods.switching.particles import Clouds
from statespeech.model.model import Model
from statespeech.protocols import Method


def method_for(model: Model, method: Method) -> Method:
    if not model.regimes or isinstance(method, GaussianSum):
        return method
    if isinstance(method, EKF):
        return GaussianSum(iterations=method.iterations)
    if isinstance(method, ParticleFilter):
        return Clouds(method)
    raise ModelError(f"{type(method).__name__} cannot follow regimes: use GaussianSum, KushnerStratonovich or Zakai")
