"""Which method runs when a model has regimes."""

from statespeech.errors import ModelError
from statespeech.methods.ekf import EKF
from statespeech.methods.method import Method
from statespeech.methods.particle.particle_filter import ParticleFilter
from statespeech.model.model import Model
from statespeech.regimes.gaussian_sum import GaussianSum
from statespeech.regimes.particles import Clouds


def method_for(model: Model, method: Method) -> Method:
    if not model.regimes or isinstance(method, GaussianSum):
        return method
    if isinstance(method, EKF):
        return GaussianSum(iterations=method.iterations)
    if isinstance(method, ParticleFilter):
        return Clouds(method)
    raise ModelError(f"{type(method).__name__} cannot follow regimes: use GaussianSum, KushnerStratonovich or Zakai")
