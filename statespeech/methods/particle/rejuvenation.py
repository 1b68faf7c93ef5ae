"""Backward sampling for any model: ancestor sampling with rejuvenation (Lindsten, Bunch, Singh and Schön 2015).

With singular noise or several sub-steps there is no transition density, and no other parent can lead to a path's next
state. So a path that is offered another parent changes its next few states too, until it rejoins itself; see
`coupling`. Each such Metropolis step keeps the smoothing law, and each path is one that the model can make.
"""

import math

import numpy as np

from statespeech.discretisation.problem import Problem
from statespeech.kernels import Integers, Matrix, Vector, block, inline, inner, kernel, page
from statespeech.kernels.random import generator_for
from statespeech.methods.particle.coupling import (
    Coupling,
    controls_used,
    coupling,
    find_gains,
    keep_trial,
    linearise,
    place_of,
    rejoin,
)
from statespeech.methods.particle.genealogy import FACTS, IS_FILTERED, IS_RESAMPLED, Genealogy, fact, parents_of
from statespeech.methods.particle.path_law import PathLaw, path_law, write_law
from statespeech.methods.particle.recording import ParticleRecord
from statespeech.model.series import Chunk, Series
from statespeech.runtime.faults import raise_failure

MOST_ROUNDS, ENOUGH_MOVES = 8, 0.6  # of Metropolis steps at a sample, and the share of the paths that they should move
MOST_GENTLE, CLOSING = 64, 8  # steps: to bend a path gently, and then to close the gap
WORTH_WAITING = 1.0  # a fall in the mean cost of rejoining that repays twice as many steps
COALESCENCE = 2.0  # how many more paths each must have come to share its particle with, for another try


@inner
def _sharing(tools: Coupling, indices: np.ndarray, tallies: np.ndarray) -> float:
    """How many paths have the same particle as a given one, on average."""
    shared = 0
    for path in range(tools.count):
        shared += 2 * tallies[np.uint64(indices[path])] + 1
        tallies[np.uint64(indices[path])] += 1
    for path in range(tools.count):
        tallies[np.uint64(indices[path])] = 0
    return shared / tools.count


@kernel
def _step_back(tools: Coupling, chunk: Chunk, row: int, indices: Integers, tallies: Integers) -> float:
    """Put the paths in place of this sample's particles, and replace their `indices` by their parents'."""
    past, count, size, gathered = tools.past, tools.count, len(tools.x), page(tools.trials, 0)
    labels, most = tools.labels[row * count :], 0
    for path in range(count):
        regime, particle = place_of(tools, indices[path])
        at, used = regime * len(chunk.t) + row, controls_used(tools, regime, row)
        for i in range(size):
            gathered[i, path] = past.states[at, i, np.uint64(particle)]
        for j in range(used):
            gathered[size + j, path] = past.controls[at, j, np.uint64(particle)]
        labels[path], most = indices[path], max(most, used)
        indices[path] = parents_of(past, at)[np.uint64(particle)] if row else 0
    for i in range(size + most):
        target = page(past.states, row)[i] if i < size else page(past.controls, row)[i - size]
        for path in range(count):
            target[path] = gathered[i, path]
    if row:
        linearise(tools, chunk, row, indices)
    return _sharing(tools, indices, tallies)


@kernel
def _metropolis(
    tools: Coupling,
    chunk: Chunk,
    row: int,
    steps: int,
    parents: Integers,
    slots: Integers,
    shifts: Vector,
    logs: Vector,
) -> int:
    """Offer each path the slot that is so many along from its own. `logs` are of uniforms. Returns how many move."""
    past, count, length, moved = tools.past, tools.count, len(chunk.t), 0
    for path in range(count):
        at = place_of(tools, tools.labels[row * count + path])[0] * length + row
        offered = _shifted(slots[path], shifts[path], count)
        (own_regime, own), (regime, other) = (
            place_of(tools, parents[path]),
            place_of(tools, parents_of(past, at)[offered]),
        )
        for i in range(len(tools.x)):
            tools.parents[i, path] = past.states[own_regime * length + row - 1, i, own]
            tools.trials[0, i, path] = past.states[regime * length + row - 1, i, other]
        tools.log_ratios[path], tools.lengths[path] = -logs[path], -1
        if not fact(past, at, IS_RESAMPLED):
            tools.log_ratios[path] += math.log(past.weights[row - 1, offered] / past.weights[row - 1, slots[path]])
    rejoin(tools, chunk, row, steps)
    for path in range(count):
        if tools.lengths[path] >= 0 and tools.log_ratios[path] > 0:
            keep_trial(tools, row, path)
            at = place_of(tools, tools.labels[row * count + path])[0] * length + row
            slots[path] = _shifted(slots[path], shifts[path], count)
            parents[path], moved = parents_of(past, at)[slots[path]], moved + 1
    return moved


@inline
def _shifted(slot: int, shift: float, count: int) -> int:
    slot += int(np.rint(shift))
    return slot - count if slot >= count else slot + count if slot < 0 else slot


@kernel
def _write_laws(
    tools: Coupling, law: PathLaw, record: ParticleRecord, x: Matrix, weights: Matrix, ends: Integers
) -> None:
    """The paths are put in the order of their particles, so that relatives lie side by side."""
    count = tools.count
    for row in range(len(record.ess)):
        labels = tools.labels[row * count :]
        for particle in range(count + 1):
            ends[particle] = 0
        for path in range(count):
            ends[place_of(tools, labels[path])[1] + 1] += 1
        for particle in range(count):
            ends[particle + 1] += ends[particle]
        for path in range(count):
            particle = place_of(tools, labels[path])[1]
            for i in range(len(x)):
                x[i, ends[particle]] = tools.past.states[row, i, path]
            ends[particle] += 1
        write_law(law, x, weights, record, row)


class Rejuvenation:
    """Takes a finished filter's genealogy backward from these `last` particles. With regimes, each has a problem."""

    def __init__(
        self, problems: list[Problem], series: Series, past: Genealogy, last: np.ndarray, filtered: ParticleRecord
    ) -> None:
        self.problem, self.past, self.length = problems[0], past, len(series.t)
        self.whole = series.chunk(0, self.length)
        self.count, self.most_steps = len(last), min(MOST_GENTLE + CLOSING, self.length)
        self.tools = coupling(problems, past, self.count, self.most_steps, filtered.common.std, filtered.common.cov)
        self.filtered, self.indices = filtered, last.astype(np.int64)
        self.tallies = np.zeros(len(problems) * self.count, np.int64)
        self.rng = generator_for(self.problem.seed, "backward paths")
        self.has_families = len(self.problem.equations.noise_structure.frozen) > 0
        self.patience = COALESCENCE if len(problems) == 1 else 0.0  # a regime's probability is a count of paths
        self.tried, self.gentle, self.sharing = self.length, 1, 1.0  # at the last sample that offered parents

    def record(self, length: int) -> ParticleRecord:
        return self.filtered

    def advance(self, chunk: Chunk, record: ParticleRecord, offset: int) -> None:
        """The driver's samples count from the end."""
        for row in range(self.length - 1 - offset, self.length - 1 - offset - len(chunk.t), -1):
            sharing = _step_back(self.tools, self.whole, row, self.indices, self.tallies)
            is_due = sharing > self.sharing + self.patience and 2 * (self.tried - row) >= self.gentle
            if is_due and row and self.past.facts[(row - 1) * FACTS + IS_FILTERED]:
                self._offer_parents(row)
            raise_failure(self.problem)

    def _plan(self, row: int, gentle: int) -> float:
        """Find the gains for so many gentle steps, and return the mean cost of rejoining from another parent."""
        find_gains(self.tools, row, min(gentle + CLOSING, self.length - row), gentle)
        root = self.tools.price[:, 1 : 1 + len(self.tools.x)]
        return float(np.vdot(root, self.filtered.common.cov[row - 1] @ root))

    def _offer_parents(self, row: int) -> None:
        count, gentle = self.count, max(self.gentle // 2, 1)
        cost = self._plan(row, gentle)
        while gentle < MOST_GENTLE and (lower := self._plan(row, 2 * gentle)) < 0.8 * cost - WORTH_WAITING:
            gentle, cost = 2 * gentle, lower
        self._plan(row, gentle)
        steps, slots = min(gentle + CLOSING, self.length - row), self.tools.labels[row * count :][:count] % count
        moved = 0
        for _ in range(MOST_ROUNDS):
            # Only relatives share a constant, and those lie near each other.
            reach = count ** self.rng.random(count) if self.has_families else count
            shifts, logs = reach * (self.rng.random(count) - 0.5), -self.rng.standard_exponential(count)
            moved += _metropolis(self.tools, self.whole, row, steps, self.indices, slots, shifts, logs)
            if moved > ENOUGH_MOVES * count:
                break
        self.tried, self.gentle = row, gentle
        self.sharing = float(np.square(np.bincount(self.indices)).sum() / count)

    def finish(self, record: ParticleRecord) -> np.ndarray:
        """Write the paths' moments in place of the filter's, and return the paths (T, count, d)."""
        count, size = self.count, self.problem.size
        weights = block(1, count)
        weights[0, :count] = 1 / count
        _write_laws(
            self.tools, path_law(count, size), record, block(size, count), weights, np.empty(count + 1, np.int64)
        )
        return self.past.states[: self.length, :, :count].transpose(0, 2, 1)
