"""One sample as every method sees it: h, and a way to turn its misfit into independent noises of unit size.

If the noise's size depends on the state, a method that weighs points gets each point's own from `log_density`. One
that needs a single covariance calls `set_noise` after `set_observation`, and before `whiten`.
"""

import math

import numpy as np

from statespeech.codegen.graph import FIRST_INPUT, TIME
from statespeech.discretisation.precision import least_noise
from statespeech.kernels import Block, Matrix, Struct, Vector, Zeros, block, inline, inner, rows_of
from statespeech.kernels.blocks import add_scaled, copy, fill, leading_dot
from statespeech.kernels.elementwise import normal_log_density, standardise, student_log_density
from statespeech.kernels.gaussian import cholesky
from statespeech.kernels.program import NO_PROGRAM, Program, run
from statespeech.model.series import Chunk, load_inputs
from statespeech.model.traced.equations import Equations
from statespeech.model.traced.observation_noise import colouring, whitening

TURN = 2 * math.pi
INDEFINITE = 1e-6  # a correlation that a singular covariance's factor may fail to reproduce


class Observation(Struct):
    h: Program  # with a density, its logarithm is one more output
    float32_h: Program  # the same with its networks in float32, if it may use that
    least_noise: Vector  # that hides their rounding
    noise: Program  # if the noise varies
    by_lane: Program  # if it depends on the state: its `whitening`, or in a simulation its `colouring`
    known: Vector
    linearised: bool
    has_density: bool
    is_heteroscedastic: bool  # whether the noise's size depends on the state
    takes_exact: bool = False  # whether the method can use a channel that has no noise
    diagonal: bool
    dof: float  # infinite for Gaussian noise
    unit_constant: float  # the log density of unit noise at zero
    frame: float
    periods: Vector  # a whole turn in each channel that is an angle, and zero in the others
    reach: int  # h reads only this many leading components
    size: Matrix  # in column 0, the noise's standard deviations, or else its covariance row by row, in unit time
    scratch = Block("m, lanes")
    lanewise = Block("(m + 1) * is_heteroscedastic, lanes")  # what `by_lane` gives
    # The current sample.
    y = Zeros("m")  # NaN where missing
    seen: int = -1
    factor = Zeros("m, m")  # the noise's lower factor over the channels that were seen, and zero for the others
    scales = Zeros("m")  # one over its diagonal, or one where that is zero
    exact: int = 0  # how many channels have no noise, beyond that of the channels before them
    constant: float = 0.0  # the noise's log density at zero
    is_regular: bool = True
    is_float32: bool = False


def build(equations: Equations, frame: float, mode: str, lanes: int, has_samples: bool) -> Observation:
    channels, dof = equations.channels, equations.dof
    floors = equations.derived(least_noise) if mode == "float32" else np.zeros(channels)
    is_heteroscedastic = equations.is_heteroscedastic
    is_float32 = mode == "float32" and floors.any() and np.isfinite(floors).all() and not is_heteroscedastic
    known = np.zeros(FIRST_INPUT + equations.inputs + channels)
    function = equations.measurement_near_sample if has_samples else equations.measurement
    noise_lanes = lanes if is_heteroscedastic else 1
    size = block(equations.w.size, noise_lanes)
    noise = by_lane = NO_PROGRAM
    if equations.w.dtype != object:
        size[:, 0] = equations.w.ravel()
    elif not equations.has_density:
        noise = equations.noise.program("exact", noise_lanes, known)
    if is_heteroscedastic and mode != "linearised":
        by_lane = equations.derived(whitening if has_samples else colouring, frame).program("exact", lanes, known)
    unit_constant = -math.log(2 * math.pi) / 2
    if dof < math.inf:
        unit_constant = math.lgamma((dof + 1) / 2) - math.lgamma(dof / 2) - math.log(dof * math.pi) / 2
    return Observation(
        h=function.program("exact" if mode == "float32" else mode, lanes, known),
        float32_h=function.program(mode, lanes, known) if is_float32 else NO_PROGRAM,
        least_noise=floors,
        noise=noise,
        by_lane=by_lane,
        known=known,
        linearised=mode == "linearised",
        has_density=equations.has_density,
        is_heteroscedastic=is_heteroscedastic,
        diagonal=equations.w.ndim == 1,
        dof=dof,
        unit_constant=unit_constant,
        frame=frame,
        periods=equations.periods,
        reach=equations.reach,
        size=size,
        m=channels,
        lanes=lanes,
    )


@inline
def set_observation(observation: Observation, chunk: Chunk, row: int) -> bool:
    """Take up a row of the chunk. Returns False if its noise is not valid, or is a zero that the method cannot take."""
    known, y = observation.known, observation.y
    known[TIME] = chunk.t[row]
    load_inputs(chunk, row, known)
    changed, seen = observation.seen < 0 or observation.noise.is_set, 0
    for channel in range(len(y)):
        value = chunk.y[row, channel] if chunk.y.shape[1] else 0.0  # a simulation sees every channel
        changed |= math.isnan(value) != math.isnan(y[channel])
        seen += not math.isnan(value)
        y[channel] = known[FIRST_INPUT + chunk.inputs.shape[1] + channel] = value
    observation.seen = seen
    if observation.is_heteroscedastic:
        observation.constant = seen * observation.unit_constant
        observation.scales[:] = math.nan  # until `set_noise`
        observation.is_regular = True
    elif changed and not observation.has_density:
        _factorise(observation)
    return observation.is_regular


@inner
def set_noise(observation: Observation, x: np.ndarray, count: int) -> bool:
    """If the noise depends on the state, fix its covariance at the mean of R(x) over the first columns of x.

    Returns what `set_observation` does. For any other noise it changes nothing.
    """
    if observation.is_heteroscedastic and observation.seen:
        size = observation.size
        run(observation.noise, x, x, size, count)
        for i in range(len(size)):
            total = 0.0
            for n in range(count):
                total += size[i, n] ** 2 if observation.diagonal else size[i, n]
            size[i, 0] = math.sqrt(total / count) if observation.diagonal else total / count
        _factorise(observation)
    return observation.is_regular


@inline
def _is_semidefinite(observation: Observation) -> bool:
    """Whether the factor reproduces the covariance. `cholesky` takes a negative pivot for a zero."""
    size, factor, y = observation.size, observation.factor, observation.y
    for i in range(len(y)):
        for j in range(i + 1):
            error = leading_dot(factor, i, factor, j, j + 1) * observation.frame - size[i * len(y) + j, 0]
            scale = math.sqrt(size[i * len(y) + i, 0]) * math.sqrt(size[j * len(y) + j, 0])
            if not (math.isnan(y[i] + y[j]) or abs(error) <= INDEFINITE * scale):
                return False
    return True


@inner
def _factorise(observation: Observation) -> None:
    size, factor, y = observation.size, observation.factor, observation.y
    if observation.noise.is_set and observation.seen and not observation.is_heteroscedastic:
        run(observation.noise, size, size, size, 1)
    for i in range(len(y)):
        if observation.diagonal:
            factor[i, i] = 0.0 if math.isnan(y[i]) else abs(size[i, 0]) / math.sqrt(observation.frame)
        else:
            for j in range(len(y)):
                factor[i, j] = 0.0 if math.isnan(y[i] + y[j]) else size[i * len(y) + j, 0] / observation.frame
    if not observation.diagonal:
        cholesky(factor, factor)
    observation.constant, observation.is_float32 = 0.0, observation.float32_h.is_set
    observation.exact = 0
    for i in range(len(y)):
        if not math.isnan(y[i]):
            observation.is_float32 &= factor[i, i] >= observation.least_noise[i]
            observation.exact += factor[i, i] == 0
            pivot = 1.0 if factor[i, i] == 0 else factor[i, i]
            observation.scales[i] = 1 / pivot
            observation.constant += observation.unit_constant - math.log(pivot)
    observation.is_regular = math.isfinite(observation.constant)
    if observation.exact:
        observation.is_regular &= observation.takes_exact and (observation.diagonal or _is_semidefinite(observation))


@inline
def measure(observation: Observation, x: np.ndarray, hx: np.ndarray, count: int) -> None:
    run(observation.float32_h if observation.is_float32 else observation.h, x, x, hx, count)


@inner
def unwrap_angles(observation: Observation, hx: np.ndarray, count: int, deciding: int) -> None:
    """Keep each angle's points together, about the mean direction of the first `deciding`, so that they have moments.

    `measure` turns each point toward the sample by itself, which can part neighbours by a whole turn.
    """
    for i in range(len(observation.y)):
        period, y = observation.periods[i], observation.y[i]
        if period == 0 or math.isnan(y):
            continue
        sine = cosine = 0.0
        for n in range(deciding):
            sine += math.sin((hx[i, n] - y) * TURN / period)
            cosine += math.cos((hx[i, n] - y) * TURN / period)
        centre = y + math.atan2(sine, cosine) * period / TURN
        for n in range(count):
            hx[i, n] += period * np.rint((centre - hx[i, n]) / period)


@inner
def whiten(observation: Observation, hx: np.ndarray, count: int) -> None:
    """Replace hx by factor⁻¹ (hx - y), and by zeros in the channels that are missing. Exact ones are not scaled."""
    factor, y = observation.factor, observation.y
    for i in range(len(y)):
        row = rows_of(hx, i, 1)
        if math.isnan(y[i]):
            fill(row, 0.0, count)
            continue
        if not observation.diagonal:
            for j in range(i):
                add_scaled(rows_of(hx, j, 1), -factor[i, j], row, count)
        standardise(row, y[i], observation.scales[i], observation.linearised, count)


@inline
def whiten_by_lane(observation: Observation, x: np.ndarray, hx: np.ndarray, count: int) -> None:
    """For noise that depends on the state, leave each lane's L(x)⁻¹ (hx - y) and -log det L(x) in `lanewise`."""
    run(observation.by_lane, x, hx, observation.lanewise, count)


@inner
def log_density(observation: Observation, x: np.ndarray, hx: np.ndarray, out: np.ndarray, count: int) -> None:
    """Write the sample's log density in each lane to the one row of `out`, given the states and what `measure` gave."""
    if observation.has_density:
        copy(rows_of(hx, len(hx) - 1, 1), out, count)
    elif observation.is_heteroscedastic:
        whiten_by_lane(observation, x, hx, count)
        student_log_density(
            rows_of(observation.lanewise, 0, len(hx)), observation.dof, observation.constant, out, count
        )
        add_scaled(rows_of(observation.lanewise, len(hx), 1), 1.0, out, count)
    elif observation.diagonal and observation.dof == math.inf and observation.seen == len(hx):  # which stores nothing
        normal_log_density(hx, observation.y, observation.scales, observation.constant, out, count)
    else:
        copy(hx, observation.scratch, count)
        whiten(observation, observation.scratch, count)
        student_log_density(observation.scratch, observation.dof, observation.constant, out, count)


@inline
def pure_noise_log_density(observation: Observation, hx: np.ndarray, out: np.ndarray) -> float:
    """log p(y | h = 0), which for Gaussian noise is log N(y; 0, R). The two blocks are overwritten."""
    if observation.is_heteroscedastic:  # which leaves no one law of pure noise
        return math.nan
    fill(hx, 0.0, 1)
    log_density(observation, hx, hx, out, 1)
    return out[0, 0]
