"""How a kernel reports that it had to stop, and the errors that users then see."""

import numpy as np

from statespeech.discretisation.observation import Observation, set_observation
from statespeech.discretisation.problem import Problem
from statespeech.errors import ModelError, NumericalError
from statespeech.kernels import inline
from statespeech.kernels.blocks import all_finite
from statespeech.kernels.interrupts import raise_pending
from statespeech.model.series import Chunk

FINE, BAD_STATE, BAD_OBSERVATION, BAD_NOISE, STEP_UNDERFLOW, IMPOSSIBLE, NO_REGIME, CONTRADICTION = range(8)
KINDS = 8
CAUSES = {
    BAD_STATE: "the state blew up or became NaN by t = {t}. Check that g and v are finite wherever the state can go"
    " (np.sqrt of a negative number is not, so give it lower=0){step}{draws}",
    BAD_OBSERVATION: "h or the observation's density is not finite at t = {t}, in a state that the method reached"
    "{sample}",
    BAD_NOISE: "w must be finite, and positive (definite) on the observed channels, but is not at t = {t}{spread}."
    " Only EKF, UKF and GaussianSum take exact samples, whose Gaussian noise is zero or has a singular covariance",
    STEP_UNDERFLOW: "the path blew up, became NaN, or is too stiff to follow before t = {t}: no number of sub-steps was"
    " enough. Check g and v; if they jump, and the state has no noise or the method is the EKF, pass step={draws}",
    IMPOSSIBLE: "the observation at t = {t} has zero density under every particle. Check the model, or use more{exact}",
    NO_REGIME: "the sample at t = {t} is impossible in every regime that the chain can reach",
    CONTRADICTION: "the sample at t = {t} has no noise, but contradicts a prediction that is certain."
    " Give w, v or x0 some spread in that channel, or mark the value as missing",
}


DRAWS = (
    ". A draw is NaN if its parameters are out of range, as a count that is negative or not whole is; "
    "and jumps fail if a rate is negative, or if a path makes over 1e8 in one sub-step"
)


def fault_code(kind: int, row: int) -> int:
    return row * KINDS + kind


fault = inline(fault_code)  # the same within a kernel


@inline
def fault_on_arrival(has_moved: bool, x: np.ndarray, count: int, sample: Observation, chunk: Chunk, row: int) -> int:
    """Check a block that was to be moved up to this row, and take up the row's sample. Returns a code, or `FINE`."""
    if not has_moved:
        return fault(STEP_UNDERFLOW, row)
    if not all_finite(x, count):
        return fault(BAD_STATE, row)
    return FINE if set_observation(sample, chunk, row) else fault(BAD_NOISE, row)


def raise_fault(code: int, problem: Problem, chunk: Chunk) -> None:
    """Raise what Python raised inside a kernel, or else what the kernel's return code stands for."""
    raise_pending()
    if code:
        row, kind = divmod(code, KINDS)
        step = f", and that step={problem.step} is small enough" if problem.step else ""
        sample = ", or the Density's sample is not" * bool(problem.equations.has_density and not chunk.y.size)
        if problem.equations.has_density and np.isnan(chunk.y[row]).any():
            sample = ". Some of that sample is missing, and the Density gets NaN there: add its channels by np.nansum"
        time, draws = f"{chunk.t[row]:g} (sample {chunk.index + row})", DRAWS * problem.equations.draws
        spread = ", in a state that the method reached" * problem.equations.is_heteroscedastic
        exact = "; if w is zero there, use EKF or UKF" * problem.equations.is_heteroscedastic
        raise NumericalError(
            CAUSES[kind].format(t=time, step=step, draws=draws, sample=sample, spread=spread, exact=exact)
        )


def require_memory(numbers: float, request: str, remedy: str) -> None:
    """Refuse at once a request for this many doubles if the machine cannot hold them."""
    if numbers * 8 > 1e9:
        import psutil

        if numbers * 8 > (free := psutil.virtual_memory().available):
            raise MemoryError(f"{request} needs {numbers * 8e-9:.3g} GB, and {free * 1e-9:.3g} GB is free; {remedy}")


def require_count(name: str, value: object) -> int:
    """A positive whole number, which may be written as 1e5."""
    if not (hasattr(value, "__index__") or (isinstance(value, float) and value.is_integer())) or int(value) < 1:  # type: ignore
        raise ModelError(f"{name} must be a positive whole number, not {value!r}")
    return int(value)  # type: ignore
