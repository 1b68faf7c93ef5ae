"""The loop of every Gaussian filter: predict, set the observation, update, record. A method supplies two steps:

    predict(context, kf, first, steps)   takes `kf.state` through some sub-steps, and leaves `kf.carried` triangular
    update(context, kf)                  approximates h as linear in `kf.residuals`, and ends in `kalman_update`

For two kinds of noise it supplies more: see `heteroscedastic` and `exact_samples`.

Laws are in square-root form. The block [m | L] stands for x = m + L z with z standard normal, so P = L Lᵀ, and
quantities that are rows of one block share their z. No covariance is subtracted or inverted.
"""

import math

import numpy as np

from statespeech.discretisation.observation import Observation, whiten
from statespeech.discretisation.problem import Problem
from statespeech.discretisation.step_control import attempt
from statespeech.discretisation.transition import Transition, begin_interval
from statespeech.kernels import NO_CLOSURE, Block, Closure, Matrix, Struct, Zeros, block, inline, invoke, kernel, page
from statespeech.kernels.blocks import all_finite, fill
from statespeech.kernels.columns import copy_columns
from statespeech.kernels.gaussian import Workspace, condition, make_standard, workspace
from statespeech.methods.gaussian.observability import require_observable_noise
from statespeech.methods.gaussian.rts_smoother import History
from statespeech.model.distributions import require_gaussian
from statespeech.model.series import Chunk
from statespeech.runtime.faults import (
    BAD_NOISE,
    BAD_OBSERVATION,
    BAD_STATE,
    CONTRADICTION,
    FINE,
    fault,
    fault_on_arrival,
)
from statespeech.runtime.record import Record, write_estimate


class KalmanFilter(Struct):
    predict: Closure
    update: Closure
    set_noise: Closure = NO_CLOSURE  # fixes R before the update, if it depends on the state
    exact_update: Closure = NO_CLOSURE  # takes the place of `update` if some channel has no noise
    transition: Transition
    observation: Observation
    work: Workspace
    joint: Matrix  # one block, of which the next four are rows
    residuals: Matrix  # h(x), and once whitened R^-½ (h(x) - y)
    state: Matrix
    link: Matrix  # the previous sample's z, if smoothing: see `rts_smoother`
    carried: Matrix  # the state and the link
    start: Matrix  # [m | L] at the first sample
    backup = Block("len(carried), width")
    innovation = Zeros("m")
    index: int = 0  # of the current sample
    columns: int = 0  # how many are in use when `predict` is called
    is_h_finite: bool = False
    log_likelihood: float = 0.0  # of the current sample


def kalman_filter(
    problem: Problem,
    transition: Transition,
    observation: Observation,
    columns: int,
    smoothing: bool,
    predict: Closure,
    update: Closure,
) -> KalmanFilter:
    """A filter with room for so many columns. An ensemble's has no steps of its own."""
    size, channels = problem.size, problem.channels
    joint = block(channels + size * (1 + smoothing), columns)
    carried = joint[channels:]
    if predict.is_set:
        require_gaussian(problem.model.start)
    require_observable_noise(problem)
    observation.linearised = True  # even if h is read at points, what is whitened is [mean | factor]
    return KalmanFilter(
        problem.sizes | {"width": columns},
        predict=predict,
        update=update,
        transition=transition,
        observation=observation,
        work=workspace(len(joint), columns, channels),
        joint=joint,
        residuals=joint[:channels],
        state=carried[:size],
        link=carried[size:],
        carried=carried,
        start=np.column_stack([problem.model.start.mean, problem.model.start.factor]).copy(),
    )


@inline
def set_law(kf: KalmanFilter, law: np.ndarray) -> None:
    fill(kf.state, 0.0, kf.state.shape[1])
    copy_columns(law, kf.state, law.shape[1])


@inline
def predict_interval(kf: KalmanFilter) -> bool:
    """Cross the planned interval. Returns False if no sub-steps are short enough."""
    transition = kf.transition
    make_standard(kf.link)
    while attempt(transition, kf.carried, kf.backup, kf.carried.shape[1]):
        kf.columns = 1 + len(kf.state)
        done = 0
        while done < transition.substeps and transition.survived < 0:
            steps = min(transition.steps_per_call, transition.substeps - done)
            invoke(kf.predict, (kf, done, steps))
            kf.columns = 1 + len(kf.carried)
            done += steps
    return not transition.has_underflowed


@inline
def form_residuals(kf: KalmanFilter, columns: int) -> None:
    """Given [ŷ | H L] in `residuals`, note the innovation y - ŷ, and leave R^-½ [ŷ - y | H L]."""
    for i in range(len(kf.innovation)):
        kf.innovation[i] = kf.observation.y[i] - kf.residuals[i, 0]
    whiten(kf.observation, kf.residuals, columns)


@inline
def kalman_update(kf: KalmanFilter, columns: int, dof: float) -> None:
    """m += K (y - ŷ) and P -= K S Kᵀ, a channel at a time (Potter's update), given the whitened residuals."""
    kf.is_h_finite = all_finite(kf.residuals, columns)
    kf.log_likelihood = kf.observation.constant + condition(kf.joint, len(kf.residuals), columns, dof, kf.work)


@inline
def record_step(kf: KalmanFilter, columns: int, row: int, record: Record, out: int) -> int:
    """Write row `out` of the record. Returns a fault's code, or `FINE`."""
    if kf.observation.seen and not kf.is_h_finite:
        return fault(BAD_OBSERVATION, row)
    record.log_likelihoods[out] = kf.log_likelihood if kf.observation.seen else 0.0
    is_finite = write_estimate(record, out, kf.observation.y, kf.innovation, kf.joint, columns, kf.work)
    return FINE if is_finite else fault(BAD_STATE, row)


@inline
def filter_step(kf: KalmanFilter, chunk: Chunk, row: int, record: Record, out: int, past: History) -> int:
    """Take in one sample, and write row `out` of the record and of any `past`. Returns a fault's code, or `FINE`."""
    columns = 1 + len(kf.state)
    kf.index = chunk.index + row
    if kf.index == 0:
        set_law(kf, kf.start)
    begin_interval(kf.transition, chunk, row)
    has_moved = predict_interval(kf)
    code = fault_on_arrival(has_moved, kf.state, columns, kf.observation, chunk, row)  # sets the observation
    if code != FINE:
        return code
    if kf.observation.seen:
        fill(kf.residuals, 0.0, kf.residuals.shape[1])
        if kf.set_noise.is_set:
            invoke(kf.set_noise, (kf,))
            if not kf.observation.is_regular:
                return fault(BAD_NOISE, row)
        if kf.observation.exact:
            invoke(kf.exact_update, (kf,))
        else:
            invoke(kf.update, (kf,))
    if len(past.laws):
        copy_columns(kf.state, page(past.laws, out), past.laws.shape[2])
        copy_columns(kf.link, page(past.links, out), past.links.shape[2])
    code = record_step(kf, columns, row, record, out)
    is_contradicted = kf.observation.exact > 0 and record.log_likelihoods[out] == -math.inf
    return fault(CONTRADICTION, row) if code == FINE and is_contradicted else code


@kernel
def advance(kf: KalmanFilter, chunk: Chunk, record: Record, offset: int, past: History) -> int:
    for row in range(len(chunk.t)):
        code = filter_step(kf, chunk, row, record, offset + row, past)
        if code != FINE:
            return code
    return FINE
