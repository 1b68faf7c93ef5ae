"""A user's `Proposal`, which the compiled filter calls for each block of particles."""

import numpy as np

from statespeech.discretisation.problem import Problem
from statespeech.errors import ModelError, NumericalError
from statespeech.kernels import NO_CLOSURE, Closure, Integers, Matrix, Struct, block, closure, invoke, rows_of
from statespeech.kernels.blocks import add_scaled, copy
from statespeech.kernels.callback import python_closure
from statespeech.kernels.random import generator_for
from statespeech.methods.particle.genealogy import Genealogy
from statespeech.methods.particle.particles import lanes_in, members_of
from statespeech.methods.particle.sampling import log_likelihood
from statespeech.methods.particle.worker import Proposer, Worker
from statespeech.model.series import Chunk, copy_sample
from statespeech.protocols import Proposal
from statespeech.runtime.step import CompiledStep


class UserProposal(Struct):
    draw: Closure
    sample: Chunk  # the current one
    request: Integers  # the block's index, and how many of its lanes are particles
    drawn: Matrix  # the children, and then their log p - log q


def _propose(user: UserProposal, worker: Worker, past: Genealogy, index: int, x: np.ndarray) -> None:
    count = lanes_in(worker.particles, index)
    copy_sample(worker.window.samples, 0, user.sample, 0)
    user.request[0] = index
    user.request[1] = members_of(worker.particles, index)
    invoke(user.draw, (x, user.drawn, count))
    copy(user.drawn, x, count)
    log_likelihood(worker, x, count)
    add_scaled(rows_of(user.drawn, len(x), 1), 1.0, worker.increments, count)


def _checked_draw(proposal: Proposal, x: np.ndarray, step: CompiledStep) -> np.ndarray:
    name = f"{type(proposal).__name__}.propose"
    answer = proposal.propose(x, step)
    shapes = tuple(map(np.shape, answer)) if isinstance(answer, tuple) else type(answer).__name__
    if shapes != (x.shape, (len(x),)):
        raise ModelError(f"{name} must return states {x.shape} and log p - log q ({len(x)},), not {shapes}")
    if not np.isfinite(answer[0]).all():
        raise NumericalError(f"{name} drew states that are not finite at t = {step.t:g}")
    if not np.less(answer[1], np.inf).all():
        raise NumericalError(f"{name} gave NaN or +inf as log p - log q at t = {step.t:g}; q must be positive there")
    return np.column_stack(answer)


def user_proposer(proposal: Proposal, problem: Problem, room: Chunk, lanes: int) -> Proposer:
    step = CompiledStep(problem, generator_for(problem.seed, "proposal"))

    def draw(parents: np.ndarray) -> np.ndarray:
        index, members = user.request.tolist()
        step.go_to(user.sample, 0)
        step.rng = generator_for(problem.seed, f"proposal {user.sample.index} {index}")  # whatever the chunks were
        drawn = _checked_draw(proposal, parents.T[:members], step)
        return drawn[np.minimum(np.arange(parents.shape[1]), members - 1)].T

    function = python_closure(draw, problem.size, problem.size + 1)
    user = UserProposal(draw=function, sample=room, request=np.zeros(2, np.int64), drawn=block(problem.size + 1, lanes))
    return Proposer(propose=closure(_propose, user), choose=NO_CLOSURE)
