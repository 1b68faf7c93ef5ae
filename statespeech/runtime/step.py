"""The `Step` that users' methods and proposals get: the run's compiled transition and observation, on NumPy arrays."""

import math
from collections.abc import Callable
from functools import cache

import numpy as np

from statespeech.discretisation.observation import (
    Observation,
    log_density,
    measure,
    set_noise,
    set_observation,
    unwrap_angles,
)
from statespeech.discretisation.problem import Problem
from statespeech.discretisation.propagation import sample
from statespeech.discretisation.step_control import error_ratio, next_attempt
from statespeech.discretisation.transition import Transition, begin_interval, move
from statespeech.errors import ModelError
from statespeech.kernels import Matrix, block, for_python, kernel
from statespeech.kernels.random import Normals
from statespeech.model.series import Chunk
from statespeech.runtime.faults import (
    BAD_NOISE,
    BAD_OBSERVATION,
    BAD_STATE,
    FINE,
    STEP_UNDERFLOW,
    fault_code,
    raise_fault,
)


@kernel
def _begin(transition: Transition, chunk: Chunk, row: int) -> None:
    transition.controller.rate = 0.0  # so that no call depends on those before it
    begin_interval(transition, chunk, row)


@kernel
def _next_attempt(transition: Transition) -> bool:
    return next_attempt(transition, error_ratio(transition))


_sample, _move, _set_observation = for_python(sample), for_python(move), for_python(set_observation)
_set_noise = for_python(set_noise)


@kernel
def _measure(observation: Observation, x: Matrix, hx: Matrix, log_likelihoods: Matrix, count: int) -> None:
    measure(observation, x, hx, count)
    if not observation.linearised:
        log_density(observation, x, hx, log_likelihoods, count)
        if not observation.has_density:
            unwrap_angles(observation, hx, count, count)


def _as_block(columns: np.ndarray) -> np.ndarray:
    result = block(len(columns), columns.shape[1] + 1)
    result[:, : columns.shape[1]] = columns
    return result


class CompiledStep:
    """See `protocols.Step`. One serves a whole run, and `go_to` takes it to each sample."""

    def __init__(self, problem: Problem, rng: np.random.Generator) -> None:
        self.rng = rng
        self.highest = 0.0  # the most sub-steps in unit time that any interval needed
        self._problem = problem
        self._transition: Callable[[str, int], Transition] = cache(
            lambda mode, lanes: problem.transition(mode, lanes, 1, is_random=mode == "exact", of_mean=mode != "exact")
        )
        self._observation: Callable[[str, int], Observation] = cache(problem.observation)

    def go_to(self, chunk: Chunk, row: int) -> None:
        self._chunk, self._row = chunk, row
        self._seen = ~np.isnan(chunk.y[row])
        self.t = float(chunk.t[row])
        self.dt = self.t - float(chunk.t[row - 1] if row else chunk.time_before) if chunk.index + row else 0.0
        self.y = chunk.y[row, self._seen]

    def _require(self, holds: bool | np.bool_, kind: int) -> None:
        raise_fault(FINE if holds else fault_code(kind, self._row), self._problem, self._chunk)

    def _states(self, x: np.ndarray, ndim: int) -> np.ndarray:
        x, size = np.asarray(x, float), self._problem.size
        if x.ndim != ndim or x.shape[-1] != size or not x.size:
            wanted = f"states of shape (n, {size})" if ndim == 2 else f"one state of shape ({size},)"
            raise ModelError(f"this function of the step takes {wanted}, not shape {x.shape}")
        return x

    def _scales(self, x: np.ndarray) -> np.ndarray:
        """The lengths of the directions to linearise along, by which an untraced function sizes its differences."""
        std = self._problem.model.start.std
        return np.where((std > 0) & (std < math.inf), std, np.where(x != 0, np.abs(x), 1.0))

    def propagate(self, x: np.ndarray) -> np.ndarray:
        x = self._states(x, 2)
        count = len(x)
        lanes = max(count, 4)  # the default solver compares paths, so a lone one gets companions
        states, transition = _as_block(np.resize(x, (lanes, x.shape[1])).T), self._transition("exact", lanes)
        source = Normals(key=int(self.rng.integers(2**62)), most=lanes * self._problem.noises)
        transition.bridge.key = ~source.key
        _begin(transition, self._chunk, self._row)
        self._require(_sample(transition, states, source, lanes, block(*states.shape)), STEP_UNDERFLOW)
        self._require(np.isfinite(states[:, :count]).all(), BAD_STATE)
        self.highest = max(self.highest, transition.controller.highest)
        return states[:, :count].T.copy()

    def linearise_transition(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        if self._problem.equations.draws:
            raise ModelError("a transition with jumps or draws from `rng` has no linear form: use step.propagate")
        x = self._states(x, 1)
        size, noises, scales = len(x), self._problem.noises, self._scales(x)
        columns = 1 + size + noises
        transition = self._transition("linearised", columns)
        directions = _as_block(np.column_stack([x, np.diag(scales), np.zeros((size, noises))]))
        z, point = _as_block(np.eye(noises, columns, 1 + size)), block(*directions.shape)
        _begin(transition, self._chunk, self._row)
        while _next_attempt(transition):
            mean, F, Q = x, np.eye(size), np.zeros((size, size))
            for substep in range(transition.substeps):
                point[:], point[:, 0] = directions, mean
                _move(transition, point, z, columns, substep, 1)
                if transition.survived >= 0:
                    break
                mean, by_state, by_noise = (
                    point[:, 0].copy(),
                    point[:, 1 : 1 + size] / scales,
                    point[:, 1 + size : columns],
                )
                F = by_state @ F
                Q = by_state @ Q @ by_state.T + by_noise @ by_noise.T
        self._require(not transition.has_underflowed, STEP_UNDERFLOW)
        self._require(math.isfinite(mean.sum() + F.sum() + Q.sum()), BAD_STATE)
        self.highest = max(self.highest, transition.controller.highest)
        return mean, F, Q

    def _observation_now(self, mode: str, lanes: int) -> Observation:
        observation = self._observation(mode, lanes)
        observation.takes_exact = self._problem.equations.dof == math.inf
        self._require(_set_observation(observation, self._chunk, self._row), BAD_NOISE)
        return observation

    def _observe(self, mode: str, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """h of each column, and the sample's log-likelihood there."""
        equations, count = self._problem.equations, columns.shape[1]
        outputs = len(equations.h)
        hx, logs = block(outputs + equations.has_density, count + 1), block(1, count + 1)
        _measure(self._observation_now(mode, count), _as_block(columns), hx, logs, count)
        values = hx[:outputs, :count][self._seen if outputs == len(self._seen) else slice(None)]
        self._require(np.isfinite(values).all(), BAD_OBSERVATION)
        return values, logs[0, :count]

    def h(self, x: np.ndarray) -> np.ndarray:
        return self._observe("exact", self._states(x, 2).T)[0].T

    def log_likelihood(self, x: np.ndarray) -> np.ndarray:
        logs = self._observe("exact", self._states(x, 2).T)[1]
        observation = self._observation("exact", len(logs))
        self._require(observation.is_heteroscedastic or not observation.exact, BAD_NOISE)
        self._require((logs < math.inf).all(), BAD_OBSERVATION)
        return logs

    def linearise_h(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        x = self._states(x, 1)
        scales = self._scales(x)
        values = self._observe("linearised", np.column_stack([x, np.diag(scales)]))[0]
        return values[:, 0], values[:, 1:] / scales

    def noise_factor(self, x: np.ndarray) -> np.ndarray:
        """The lower factor of `noise_cov_at`."""
        equations = self._problem.equations
        if equations.has_density or equations.dof < math.inf:
            raise ModelError("noise_cov is for Gaussian noise: under a Density or StudentT, use step.log_likelihood")
        observation = self._observation_now("exact", 1)
        if equations.is_heteroscedastic:
            self._require(_set_noise(observation, _as_block(self._states(x, 1)[:, None]), 1), BAD_NOISE)
        return observation.factor[self._seen][:, self._seen]

    def noise_cov_at(self, x: np.ndarray) -> np.ndarray:
        factor = self.noise_factor(x)
        return factor @ factor.T

    @property
    def noise_cov(self) -> np.ndarray:
        if self._problem.equations.is_heteroscedastic:
            raise ModelError("w depends on the state, so use step.noise_cov_at(x) or step.log_likelihood(x)")
        return self.noise_cov_at(self._problem.model.start.mean)
