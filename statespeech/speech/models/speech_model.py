"""A speech model: a front end, an ordinary `Model`, and the way from its posterior to formants and shapes."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

import statespeech as ss
from statespeech.speech.dsp.front_end import Frames, FrontEnd

METHODS = {
    "ekf": ss.EKF(),
    "kushner-stratonovich": ss.KushnerStratonovich(),
    "zakai": ss.Zakai(),
    "analysis-by-synthesis": ss.AnalysisBySynthesis(iterations=30, tolerance=1e-2),
}


class Tract(NamedTuple):
    """The vocal tract in each of N frames, with posterior standard deviations."""

    formants: np.ndarray  #: (N, 4) in Hz
    formant_std: np.ndarray
    areas: np.ndarray  #: (N, S) in cm², equal sections, glottis first
    log_area_std: np.ndarray
    length: np.ndarray  #: (N,) in cm
    length_std: np.ndarray
    parameters: np.ndarray | None = None  #: (N, p), for a user's own model
    parameter_std: np.ndarray | None = None
    resonances: np.ndarray | None = None  #: (N, 4) in Hz, if they are not the formants
    resonance_std: np.ndarray | None = None
    articulation: np.ndarray | None = None  #: (N, 10), for a model that has the named articulators
    articulation_std: np.ndarray | None = None


@dataclass(frozen=True)
class Readout:
    """Reads the tract from a posterior through networks, carrying the covariance by their Jacobians."""

    resonances: ss.MLP | None = None  #: state -> log F1..F4 in Hz; without it they are NaN
    shape: ss.MLP | None = None  #: state -> the log areas in cm², then the log length in cm; likewise
    model_error: float = 0.0  #: the formants' relative deviation from causes that the posterior knows nothing of
    parameters: ss.MLP | None = None  #: state -> the user's own parameters

    def __call__(self, mean: np.ndarray, cov: np.ndarray, frames: Frames) -> Tract:
        log_formants, formant_spread = _read(self.resonances, mean, cov, 4)
        log_shape, spread = _read(self.shape, mean, cov, 2)
        formants, shape = np.exp(log_formants), np.exp(log_shape)
        formant_std, length = formants * np.hypot(formant_spread, self.model_error), shape[:, -1]
        parameters = _read(self.parameters, mean, cov, 0)
        return Tract(formants, formant_std, shape[:, :-1], spread[:, :-1], length, length * spread[:, -1], *parameters)


def _read(network: ss.MLP | None, mean: np.ndarray, cov: np.ndarray, unknown: int) -> tuple[np.ndarray, np.ndarray]:
    """A network's outputs and their deviations √diag(J P Jᵀ). Without a network, `unknown` columns of NaN."""
    if network is None:
        return np.full((len(mean), unknown), np.nan), np.full((len(mean), unknown), np.nan)
    jacobian = network.jacobian(mean)
    return network(mean), np.sqrt(np.maximum(np.einsum("tij,tij->ti", jacobian @ cov, jacobian), 0))


@dataclass(frozen=True)
class SpeechModel:
    """Everything that `track` needs to know about speech."""

    front_end: FrontEnd
    model: ss.Model
    #: (mean (N, d), cov (N, d, d), frames) -> Tract. It is given only those in which the front end finds speech.
    readout: Callable[[np.ndarray, np.ndarray, Frames], Tract]
    method: Any  #: the default method
    hierarchy: tuple[Any, ...] = ()  #: coarser versions of h, for analysis-by-synthesis
    starts: Callable[[Frames], tuple[np.ndarray | None, ...]] | None = None  #: where analysis-by-synthesis starts

    def replace(self, **changes: Any) -> SpeechModel:
        """A copy whose `Model` has another g, h, v, w, x0 or params. Any extra states must come last."""
        hierarchy = () if "h" in changes else self.hierarchy
        return replace(self, model=self.model.replace(**changes), hierarchy=hierarchy)

    def choose(self, method: Any) -> Any:
        """The method that a name stands for; None, or the default's own name, gives the default."""
        if not isinstance(method, str):
            return self.method if method is None else method
        if method not in METHODS:
            raise ValueError(f"Unknown method {method!r}: choose from {', '.join(METHODS)}.")
        return self.method if type(self.method) is type(METHODS[method]) else METHODS[method]

    def infer(self, frames: Frames, method: Any, seed: int) -> Any:
        """The posterior over the state: smoothed, or filtered by the particle methods."""
        if isinstance(method, ss.AnalysisBySynthesis):
            method = replace(method, hierarchy=method.hierarchy or self.hierarchy)
            if self.starts and all(start is None for start in method.starts):
                method = replace(method, starts=[self._resized(start) for start in self.starts(frames)])
        verb = ss.filter if isinstance(method, ss.KushnerStratonovich | ss.Zakai) else ss.smooth
        frame = self.front_end.hop / self.front_end.rate
        return verb(self.model, frames.t, frames.y, method, inputs=frames.inputs, frame=frame, seed=seed)

    def _resized(self, start: np.ndarray | None) -> np.ndarray | None:
        """A user's own dynamics may have more or fewer states after those that h reads."""
        if start is None:
            return None
        mean = self.model.start.mean
        resized = np.tile(mean, (*start.shape[:-1], 1))
        resized[..., : start.shape[-1]] = start[..., : len(mean)]
        return resized
