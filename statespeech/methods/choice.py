"""Which estimator runs a method on a model."""

from statespeech.errors import ModelError
from statespeech.methods.gaussian.ekf import EKF
from statespeech.methods.gaussian.run import GaussianFilter
from statespeech.methods.particle.particle_filter import ParticleFilter
from statespeech.methods.stepwise import Stepwise
from statespeech.methods.switching.gaussian_sum import GaussianSum
from statespeech.methods.switching.particles import SwitchingParticleFilter
from statespeech.model.model import Model
from statespeech.protocols import Method, Proposal
from statespeech.runtime.estimator import Estimator


def _require_correlation(model: Model, method: Method) -> None:
    """The state then has components that the user never sees, so nothing that they wrote may be handed one."""
    name = type(method).__name__
    if isinstance(method, ParticleFilter):
        if isinstance(method.proposal, Proposal):
            raise ModelError('a Proposal cannot follow correlated V and W: use proposal="guided"')
    elif model.is_leveraged:
        raise ModelError(f"{name} cannot follow a correlated w that depends on the state: use KushnerStratonovich")
    elif not isinstance(method, GaussianFilter | GaussianSum):
        raise ModelError(f"{name} cannot follow correlated V and W: use EKF, UKF or KushnerStratonovich")


def estimator_for(model: Model, method: Method) -> Estimator:
    if model.draws and isinstance(method, Estimator) and not isinstance(method, ParticleFilter):
        raise ModelError(
            f"{method.name} cannot follow jumps, bounds or draws from `rng`: use KushnerStratonovich or Zakai"
        )
    if model.correlation is not None:
        _require_correlation(model, method)
    if not model.regimes:
        return method if isinstance(method, Estimator) else Stepwise(method)
    if isinstance(method, GaussianSum):
        return method
    if isinstance(method, EKF):
        return GaussianSum(iterations=method.iterations)
    if isinstance(method, ParticleFilter):
        return SwitchingParticleFilter(method)
    raise ModelError(f"{type(method).__name__} cannot follow regimes: use GaussianSum, KushnerStratonovich or Zakai")
