"""The exact diffuse start of a linear model: Koopman's initial Kalman filter, a channel at a time, in square-root form.

The state is x = m + L z + A δ, where z is standard normal and δ is N(0, κ I) with κ → ∞. So P* = L Lᵀ and P∞ = A Aᵀ.
A channel's residual is r + aᵀ z + bᵀ δ, with the sample's own noise among the z, and is seen to be zero:

    F∞ = bᵀ b > 0    K = A b / F∞    log-likelihood = -½ log 2π F∞             and δ loses the direction b
    F∞ = 0           K = L a / F*    log-likelihood = log N(r; 0, F* = aᵀ a)

Either way x loses K times the residual. The sum is the diffuse log-likelihood of Durbin and Koopman. Once A has no
columns left, the ordinary filter takes over. That is soon, so these first samples are taken in NumPy.

As δ is flat, it absorbs whatever part of L z lies along A. So δ and the rest of z are d variables in all, and together
they play the part of z in a `History`. The ordinary smoother then serves.
"""

import math
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from statespeech.discretisation.problem import Problem
from statespeech.errors import ModelError
from statespeech.kernels.gaussian import CONTRADICTS
from statespeech.kernels.random import generator_for
from statespeech.methods.gaussian.exact_samples import RESOLUTION
from statespeech.methods.gaussian.filter import KalmanFilter
from statespeech.methods.gaussian.rts_smoother import History
from statespeech.methods.gaussian.run import GaussianRun
from statespeech.model.arrays import covariance_factor
from statespeech.model.series import Chunk
from statespeech.runtime.faults import CONTRADICTION, fault_code, raise_fault
from statespeech.runtime.record import Record
from statespeech.runtime.step import CompiledStep

CANCELLED = 1e-10  # a row of A this far below the terms that it came from is taken as zero


def _norms(rows: np.ndarray) -> np.ndarray:
    return np.sqrt(np.vecdot(rows, rows))


@dataclass
class Joint:
    """Quantities mean + finite z + diffuse δ, one in each row."""

    mean: np.ndarray
    finite: np.ndarray
    diffuse: np.ndarray
    terms: np.ndarray  # the size of each row of `diffuse`, had nothing cancelled
    roundings: np.ndarray  # of each mean and each row of `finite`

    def extend(self, matrix: np.ndarray, values: np.ndarray, noise: np.ndarray) -> None:
        """Put new rows on top: `matrix` times the top rows, with these values at their mean, and with new noises."""
        top = slice(matrix.shape[1])
        no_noise = np.zeros((len(self.mean), noise.shape[1]))
        rounding = np.abs(matrix) @ self.roundings[top] + RESOLUTION * (np.abs(values) + _norms(noise))
        self.mean = np.concatenate([values, self.mean])
        self.finite = np.vstack([np.hstack([matrix @ self.finite[top], noise]), np.hstack([self.finite, no_noise])])
        self.diffuse = np.vstack([matrix @ self.diffuse[top], self.diffuse])
        self.terms = np.concatenate([np.abs(matrix) @ self.terms[top], self.terms])
        self.roundings = np.concatenate([rounding, self.roundings])
        self._clear_cancelled()

    def remove(self, start: int, end: int) -> None:
        rows = np.r_[:start, end : len(self.mean)]
        vars(self).update({name: values[rows] for name, values in vars(self).items()})

    def _clear_cancelled(self) -> None:
        self.diffuse[_norms(self.diffuse) <= CANCELLED * self.terms] = 0.0

    def split_off(self, row: int) -> np.ndarray:
        """Reflect δ so that this row has only its first component. Drop that one, and return its column."""
        mirror = self.diffuse[row].copy()
        mirror[0] += math.copysign(math.sqrt(mirror @ mirror), mirror[0])
        reflected = self.diffuse - np.outer(self.diffuse @ mirror, mirror * (2 / (mirror @ mirror)))
        self.diffuse = reflected[:, 1:]
        self.diffuse[row] = 0.0
        self._clear_cancelled()
        return reflected[:, 0]

    def observe_zero(self, row: int, gain: np.ndarray) -> None:
        self.mean -= gain * self.mean[row]
        self.finite -= np.outer(gain, self.finite[row])
        self.roundings += np.abs(gain) * self.roundings[row]

    def reduce(self, size: int) -> tuple[np.ndarray, int]:
        """Write the top rows with `size` variables, and leave the later rows only what is independent of those.

        Returns every row's factor for those variables, and how many of them, which come first, are diffuse.
        """
        columns, is_free = [], np.ones(len(self.mean), bool)
        while (norms := _norms(self.diffuse[:size])).any():
            pivot = int(norms.argmax())
            columns.append(column := self.split_off(pivot))
            self.finite -= np.outer(column / column[pivot], self.finite[pivot])  # which δ absorbs
            is_free[pivot] = False
        rank = len(columns)
        triangle = np.linalg.qr(self.finite[is_free].T, mode="r").T
        finite = np.zeros((len(self.mean), max(triangle.shape[1], size)))
        finite[is_free, : triangle.shape[1]] = triangle
        self.finite = finite[:, size - rank :]
        return np.column_stack([*columns, finite[:, : size - rank]]), rank


def _mark_diffuse(record: Record, row: int, is_diffuse: np.ndarray) -> None:
    record.mean[row, is_diffuse] = math.nan
    record.std[row, is_diffuse] = math.inf
    if record.cov.size:
        record.cov[row, is_diffuse] = record.cov[row, :, is_diffuse] = math.nan
        record.cov[row, is_diffuse, is_diffuse] = math.inf


class DiffuseRun(GaussianRun):
    def __init__(self, problem: Problem, keep: Collection[str], kf: KalmanFilter) -> None:
        if not problem.equations.is_linear_gaussian:
            raise ModelError(
                "a diffuse start needs a linear model with Gaussian noise that is free of the state, as there is no "
                "point about which to linearise any other: give x0 a finite std"
            )
        super().__init__(problem, keep, kf)
        self.step = CompiledStep(problem, generator_for(problem.seed, "method"))
        self.law = np.zeros((problem.size, 1 + problem.size))  # [m | A | L]
        self.rank = 0  # the columns of A
        self.highest = 0.0  # as in a `Controller`

    def advance(self, chunk: Chunk, record: Record, offset: int) -> None:
        if chunk.index == 0:
            self._begin()
        row = 0
        while self.rank and row < len(chunk.t):
            self._take_in(chunk, row, record, offset + row)
            row += 1
        if row < len(chunk.t):
            super().advance(chunk.part(row, len(chunk.t)) if row else chunk, record, offset + row)

    def _begin(self) -> None:
        start = self.problem.model.start
        is_finite = ~start.diffuse
        self.rank = int(start.diffuse.sum())
        self.law[:] = 0.0
        self.law[:, 0] = start.mean
        self.law[start.diffuse, 1 : 1 + self.rank] = np.eye(self.rank)
        self.law[is_finite, 1 + self.rank :] = np.linalg.qr(start.factor[is_finite].T, mode="r").T

    def _joint(self) -> Joint:
        """The state, over its own variables if smoothing."""
        size = len(self.law)
        rows = np.vstack([self.law, np.eye(len(self.kf.link), 1 + size, 1)])
        mean, diffuse, finite = rows[:, 0], rows[:, 1 : 1 + self.rank], rows[:, 1 + self.rank :]
        return Joint(mean, finite, diffuse, _norms(diffuse), RESOLUTION * (np.abs(mean) + _norms(finite)))

    def _take_in(self, chunk: Chunk, row: int, record: Record, out: int) -> None:
        size, step, joint = len(self.law), self.step, self._joint()
        step.go_to(chunk, row)
        if chunk.index + row:
            mean, F, Q = step.linearise_transition(joint.mean[:size])
            joint.extend(F, mean, covariance_factor("the transition's noise", Q))
            joint.remove(size, 2 * size)
            self.highest = step.highest

        record.log_likelihoods[out] = 0.0
        record.innovations[out] = record.whitened_innovations[out] = math.nan
        if len(step.y):
            self._update(joint, np.flatnonzero(~np.isnan(chunk.y[row])), record, out)
        if record.log_likelihoods[out] == -math.inf:
            raise_fault(fault_code(CONTRADICTION, row), self.problem, chunk)

        is_diffuse = joint.diffuse[:size].any(axis=1)
        factor, self.rank = joint.reduce(size)
        self.law[:] = np.column_stack([joint.mean[:size], factor[:size]])
        self.kf.state[:] = 0.0
        self.kf.state[:, : 1 + size] = self.law
        if len(self.past.laws):
            joint.remove(0, size)
            own_factor, lost = joint.reduce(size)  # a diffuse direction is lost if the transition forgets it
            self.past.laws[out] = self.law
            self.past.links[out] = np.column_stack([joint.mean, factor[size:], own_factor])
            self.past.diffuse[out] = self.rank, lost

        finite = factor[:size, self.rank :]
        record.mean[out] = self.law[:, 0]
        record.std[out] = _norms(finite)
        if record.cov.size:
            record.cov[out] = finite @ finite.T
        _mark_diffuse(record, out, is_diffuse)

    def _update(self, joint: Joint, channels: np.ndarray, record: Record, out: int) -> None:
        step, mean = self.step, joint.mean[: len(self.law)]
        predicted, H = step.linearise_h(mean)
        noise = step.noise_factor(mean)
        joint.extend(H, predicted - step.y, noise)
        joint.roundings[: len(H)] += RESOLUTION * np.abs(step.y)
        record.innovations[out, channels] = np.where(joint.diffuse[: len(H)].any(axis=1), math.nan, step.y - predicted)
        for i, channel in enumerate(channels):
            residual, spread = joint.mean[i], math.sqrt(joint.finite[i] @ joint.finite[i])
            if joint.diffuse[i].any():
                column = joint.split_off(i)  # column[i] is ±√F∞
                record.log_likelihoods[out] -= math.log(2 * math.pi) / 2 + math.log(abs(column[i]))
                joint.observe_zero(i, column / column[i])
            elif noise[i, i] or spread > joint.roundings[i]:
                record.whitened_innovations[out, channel] = -residual / spread
                record.log_likelihoods[out] -= (math.log(2 * math.pi) + (residual / spread) ** 2) / 2 + math.log(spread)
                joint.observe_zero(i, joint.finite @ joint.finite[i] / spread**2)
            elif abs(residual) > CONTRADICTS * joint.roundings[i]:  # see `exact_samples`
                record.log_likelihoods[out] = -math.inf
        joint.remove(0, len(H))
        if not noise.diagonal().all():
            is_certain = _norms(joint.finite[: len(mean)]) <= joint.roundings[: len(mean)]
            joint.finite[: len(mean)][is_certain] = 0.0

    def smooth_backward(self, past: History, first: int, record: Record) -> None:
        """Then follow back the directions of δ that no sample has resolved."""
        super().smooth_backward(past, first, record)
        size, counts = len(self.law), past.diffuse[first : first + len(record.mean)]
        rows = np.flatnonzero(counts.any(axis=1))
        if not len(rows):
            return
        unresolved = np.eye(size, counts[-1, 0])
        for row in range(rows[-1], -1, -1):
            rank, lost = counts[row]
            A, link = past.laws[first + row, :, 1 : 1 + rank], past.links[first + row]
            _mark_diffuse(record, row, _norms(A @ unresolved[:rank]) > CANCELLED * _norms(A))
            unresolved = np.hstack([link[:, 1 : 1 + rank] @ unresolved[:rank], link[:, 1 + size : 1 + size + lost]])

    def paths(self, count: int) -> np.ndarray:
        if self.rank or self.past.diffuse[1:, 1].any():
            raise ModelError(
                "paths cannot be drawn, as the samples leave part of the state diffuse: give x0 a finite std"
            )
        return super().paths(count)
