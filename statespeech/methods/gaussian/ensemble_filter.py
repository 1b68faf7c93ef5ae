"""The serial ensemble square-root filter, EnSRF (Whitaker and Hamill 2002).

Each of N members xᵢ moves by the model, with noise. Their anomalies (xᵢ - m) / √(N - 1) are the columns of a factor L
of P⁻, and those of h(xᵢ) stand for H L. Channels are taken in turn. One with the whitened residual r and anomalies aᵀ
moves the states, and the later channels' predictions, by Potter's update with its gain tapered by ρ:

    S = aᵀ a + 1        K = ρ ∘ (L a) / S        m ← m - K r        L ← L - K aᵀ / (1 + 1 / √S)

The new m and L give the new members. With no localisation ρ = 1, and this is the update of `ekf`. If the noise
depends on the state, the residuals are whitened by the mean of R(xᵢ) over the members.

Its gain is the σ(h, x) of Ramsay's eq. 12. No weights are kept, so none can collapse however many channels are seen.
The gain is the same for all members, which is exact for a linear model and cannot split the law into modes.
"""

import math

from statespeech.discretisation.observation import measure, set_noise, unwrap_angles
from statespeech.discretisation.propagation import sample
from statespeech.discretisation.transition import begin_interval
from statespeech.kernels import Block, Struct, inline, inner, kernel, page, rows_of
from statespeech.kernels.blocks import all_finite
from statespeech.kernels.columns import centre, copy_columns, read_column, uncentre
from statespeech.kernels.gaussian import Workspace, condition
from statespeech.kernels.random import Normals, seek
from statespeech.kernels.tapered import subtract_tapered
from statespeech.methods.gaussian.ensemble_inflation import Inflation, adapt, inflate
from statespeech.methods.gaussian.ensemble_localisation import Taper
from statespeech.methods.gaussian.ensemble_smoother import EnsembleHistory
from statespeech.methods.gaussian.filter import KalmanFilter, form_residuals, kalman_update, record_step
from statespeech.model.series import Chunk
from statespeech.runtime.faults import BAD_NOISE, FINE, fault, fault_on_arrival
from statespeech.runtime.record import Record


class Members(Struct):
    normals: Normals
    count: int
    inflation: Inflation
    taper: Taper
    work: Workspace  # for one channel
    x = Block("d, count")
    hx = Block("m, count")


@inner
def localised_update(members: Members, kf: KalmanFilter) -> None:
    """`kalman_update`, in which each channel moves only the rows near it."""
    taper, work, columns = members.taper, members.work, 1 + members.count
    kf.is_h_finite = all_finite(kf.residuals, columns)
    kf.log_likelihood = kf.observation.constant
    for channel in range(len(kf.residuals)):
        # Given no other rows, this only finds S, and leaves [0 | aᵀ] and [r / S | aᵀ / (S + √S)] in `vectors`.
        kf.log_likelihood += condition(rows_of(kf.residuals, channel, 1), 1, columns, kf.observation.dof, work)
        kf.work.spreads[channel] = work.spreads[0]
        near = slice(taper.starts[channel], taper.starts[channel + 1])
        subtract_tapered(kf.joint, taper.rows[near], taper.weights[near], work.vectors, columns)


@inline
def update(members: Members, kf: KalmanFilter) -> None:
    count = members.count
    root = math.sqrt(count - 1)
    measure(kf.observation, members.x, members.hx, count)
    unwrap_angles(kf.observation, members.hx, count, count)
    centre(members.x, 1 / root, kf.state, count)  # [m⁻ | L⁻]
    centre(members.hx, 1 / root, kf.residuals, count)  # [ŷ | H L⁻]
    form_residuals(kf, 1 + count)
    if members.inflation.is_adaptive:
        adapt(members.inflation, members.taper, kf.residuals, count, kf.observation.dof)
    if members.taper.is_set:
        localised_update(members, kf)
    else:
        kalman_update(kf, 1 + count, kf.observation.dof)
    uncentre(kf.state, root, members.x, count)


@kernel
def advance(
    members: Members, kf: KalmanFilter, chunk: Chunk, record: Record, offset: int, past: EnsembleHistory
) -> int:
    """As `filter.filter_step`, but what is predicted and recorded is members."""
    x, count = members.x, members.count
    for row in range(len(chunk.t)):
        out = offset + row
        begin_interval(kf.transition, chunk, row)
        seek(members.normals, chunk.index + row, 0, 0)
        has_moved = sample(kf.transition, x, members.normals, count, kf.backup)
        code = fault_on_arrival(has_moved, x, count, kf.observation, chunk, row)
        if code != FINE:
            return code
        if members.inflation.is_set:
            inflate(members.inflation, members.taper, kf.observation.y, x, kf.state, count)
        if not set_noise(kf.observation, x, count):
            return fault(BAD_NOISE, row)
        if len(past.forecasts):
            copy_columns(x, page(past.forecasts, out), count)
            for i in range(len(x)):
                past.factors[out, i] = members.inflation.factors[i]
        if kf.observation.seen:
            update(members, kf)
        else:
            centre(x, 1 / math.sqrt(count - 1), kf.state, count)
        if len(past.analyses):
            copy_columns(x, page(past.analyses, out), count)
        code = record_step(kf, 1 + count, row, record, out)
        if code != FINE:
            return code
        for member in range(record.weights.shape[1]):
            record.weights[out, member] = 1 / count
            read_column(x, member, record.particles[out, member])
    return FINE
