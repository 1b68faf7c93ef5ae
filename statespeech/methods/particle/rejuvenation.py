"""Backward sampling for any model: ancestor sampling with rejuvenation (Lindsten, Bunch, Singh and Schön 2015).

With singular noise or several sub-steps there is no transition density, and no other parent can lead to a path's next
state. So a path that is offered another parent changes its next few states too, until it meets its old self; see
`coupling`. Each such Metropolis step keeps the smoothing law, and each path is one that the model can make.
"""

import math
from typing import Any

import numpy as np

from statespeech.kernels import Integers, Matrix, inline, kernel, page
from statespeech.kernels.interrupts import raise_pending
from statespeech.kernels.random import generator_for
from statespeech.kernels.resampling import gather
from statespeech.methods.particle.coupling import Coupling, coupling, find_gains, linearise, locate, meet, noises_used
from statespeech.methods.particle.genealogy import parents_of
from statespeech.methods.particle.smoother import BackwardPass, Marginal, record_marginal
from statespeech.model.series import Chunk
from statespeech.runtime.record import Record

MOST_ROUNDS, ENOUGH_MOVES = 8, 0.6  # of Metropolis steps at a sample, and the share of the paths that they should move
LONGEST_HORIZON, CLOSING = 64, 8  # steps: to bring two paths together gently, and then to close the gap
WORTH_WAITING = 1.0  # a fall in the mean cost of meeting that repays twice the horizon
NEGLIGIBLE = 1e-6  # of an average particle's weight
COALESCENCE = 2.0  # how many more paths each must have come to share its particle with, for another try


@kernel
def _trace_ancestors(coupling: Coupling, chunk: Chunk, row: int, indices: Integers) -> None:
    """Put the paths in place of this sample's particles, and replace their `indices` by their parents'."""
    past, count = coupling.past, coupling.count
    size = len(coupling.x)
    gathered = page(coupling.trials, 0)
    most = 0
    for path in range(count):
        at, particle = locate(coupling, indices[path], row)
        used = noises_used(coupling, indices[path], row)
        most = max(most, used)
        for i in range(size):
            gathered[i, path] = past.states[at, i, np.uint64(particle)]
        for j in range(used):
            gathered[size + j, path] = past.noise[at, j, np.uint64(particle)]
        coupling.labels[row * count + path] = indices[path]
        indices[path] = parents_of(past, at)[np.uint64(particle)] if row else 0
    for i in range(size + most):
        target = page(past.states, row)[i] if i < size else page(past.noise, row)[i - size]
        for path in range(count):
            target[path] = gathered[i, path]
    if row:
        linearise(coupling, chunk, row, indices)


@inline
def _keep_trial(coupling: Coupling, first: int, path: int) -> None:
    size = len(coupling.x)
    for step in range(coupling.lengths[path]):
        row = first + step
        for i in range(size):
            coupling.past.states[row, i, path] = coupling.trials[step + 1, i, path]
        for j in range(noises_used(coupling, coupling.labels[row * coupling.count + path], row)):
            coupling.past.noise[row, j, path] = coupling.trials[step + 1, size + j, path]


@kernel
def _metropolis(
    coupling: Coupling, chunk: Chunk, row: int, steps: int, parents: Integers, slots: Integers, offers: Integers
) -> int:
    """Offer each path another slot. The `log_ratios` start as minus the logs of uniforms. Returns how many move."""
    past, count = coupling.past, coupling.count
    for path in range(count):
        at = locate(coupling, coupling.labels[row * count + path], row)[0]
        offered = offers[path]
        old_at, old = locate(coupling, parents[path], row - 1)
        new_at, new = locate(coupling, parents_of(past, at)[offered], row - 1)
        for i in range(len(coupling.x)):
            coupling.parents[i, path] = past.states[old_at, i, old]
            coupling.trials[0, i, path] = past.states[new_at, i, new]
        coupling.lengths[path] = -1
        if not past.is_resampled[at]:
            coupling.log_ratios[path] += math.log(past.weights[row - 1, offered] / past.weights[row - 1, slots[path]])
    meet(coupling, chunk, row, steps)
    moved = 0
    for path in range(count):
        if coupling.lengths[path] >= 0 and coupling.log_ratios[path] > 0:
            _keep_trial(coupling, row, path)
            at = locate(coupling, coupling.labels[row * count + path], row)[0]
            slots[path] = offers[path]
            parents[path] = parents_of(past, at)[slots[path]]
            moved += 1
    return moved


@kernel
def _record_paths(law: Marginal, states: Matrix, order: Integers, record: Record, row: int) -> None:
    gather(states, order, 0, law.x, len(order))
    record_marginal(law, record, row)


class Rejuvenation(BackwardPass):
    def __init__(self, *filter_run: Any) -> None:
        super().__init__(*filter_run)
        problems = self.problem.variants if self.problem.model.regimes else [self.problem]
        most_steps = min(LONGEST_HORIZON + CLOSING, self.length)
        law = self.filtered
        self.coupling = coupling(problems, self.past, self.count, most_steps, law.std, law.cov)
        self.rng = generator_for(problems[0].seed, "backward paths")
        self.has_constants = len(problems[0].equations.noise_structure.frozen) > 0
        self.patience = COALESCENCE if len(problems) == 1 else 0.0  # a regime's probability is a count of paths
        self.tried = self.length  # the last sample that offered parents; the next two are as they were there
        self.horizon = 1
        self.sharing = 1.0
        self.may_count = problems[0].equations.draws and len(problems) == 1
        self.least_errors = np.zeros_like(law.std)

    def _sharing(self) -> float:
        """How many paths have the same particle as a given one, on average."""
        tallies = np.bincount(self.indices)
        return float(tallies @ tallies) / self.count

    def _allow_for_rare_values(self, row: int) -> None:
        """If nearly all paths agree on a count, their scatter says little of a rarer one that the filter had.

        So, as in Agresti and Coull's interval, the error is at least that of two more draws there. For a continuous
        state the next value is so near that this changes nothing.
        """
        x, weights = self.past.states[row, :, : self.count], self.past.weights[row, : self.count]
        gaps = np.abs(x - x[:, np.bincount(self.indices).argmax(), None])
        nearest = gaps.min(axis=1, initial=np.inf, where=(gaps > 0) & (weights > NEGLIGIBLE / self.count))
        self.least_errors[row] = np.nan_to_num(nearest, posinf=0.0) * 2 / (self.count / self._sharing() + 4)

    def step_back(self, last: int, end: int) -> None:
        for row in range(last, end, -1):
            if self.may_count:
                self._allow_for_rare_values(row)
            _trace_ancestors(self.coupling, self.samples, row, self.indices)
            may_try = row and self.past.is_filtered[row - 1] and 2 * (self.tried - row) >= self.horizon
            if may_try and self._sharing() > self.sharing + self.patience:
                raise_pending()
                self._offer_parents(row)

    def _plan(self, row: int, horizon: int) -> float:
        """Find the gains for this horizon, and return the mean cost of meeting from another parent."""
        find_gains(self.coupling, row, min(horizon + CLOSING, self.length - row), horizon)
        root = self.coupling.cost_to_go[:, 1 : 1 + self.problem.size]
        return float(np.vdot(root, self.filtered.cov[row - 1] @ root))

    def _offer_parents(self, row: int) -> None:
        count = self.count
        self.horizon = max(self.horizon // 2, 1)
        cost = self._plan(row, self.horizon)
        while self.horizon < LONGEST_HORIZON:
            lower = self._plan(row, 2 * self.horizon)
            if not lower < 0.8 * cost - WORTH_WAITING:
                break
            self.horizon *= 2
            cost = lower
        self._plan(row, self.horizon)
        steps = min(self.horizon + CLOSING, self.length - row)
        slots = self.coupling.labels[row * count :][:count] % count
        moved = 0
        for _ in range(MOST_ROUNDS):
            # Only relatives share a constant, and those lie near each other.
            reach = count ** self.rng.random(count) if self.has_constants else count
            offers = (slots + np.rint(reach * (self.rng.random(count) - 0.5)).astype(np.int64)) % count
            self.rng.standard_exponential(out=self.coupling.log_ratios)
            moved += _metropolis(self.coupling, self.samples, row, steps, self.indices, slots, offers)
            if moved > ENOUGH_MOVES * count:
                break
        self.tried = row
        self.sharing = self._sharing()

    def finish(self) -> None:
        self.law.weights[0, : self.count] = 1 / self.count
        key_type = np.min_scalar_type(self.count)  # NumPy sorts short integers by radix, several times as fast
        for row, labels in enumerate(self.coupling.labels.reshape(self.length, self.count)):
            order = (labels % self.count).astype(key_type).argsort(kind="stable")  # which puts relatives side by side
            _record_paths(self.law, self.past.states[row], order, self.filtered, row)
        np.maximum(self.filtered.mc_error, self.least_errors, out=self.filtered.mc_error)
