"""The verb `infer`."""

import copy
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from statespeech.discretisation.problem import Options
from statespeech.fitting.data import check_data
from statespeech.gradients.steps import NoGradient
from statespeech.inference.adaptive_metropolis import AdaptiveMetropolis
from statespeech.inference.chains import Chains
from statespeech.inference.hamiltonian import Hamiltonian
from statespeech.inference.result import Inference
from statespeech.inference.target import Target
from statespeech.kernels.random import settle_seed
from statespeech.model.model import Model, require_model
from statespeech.model.tables import Labels, is_many, read_many
from statespeech.protocols import Method, Solver
from statespeech.runtime.faults import require_count
from statespeech.verbs import check_method


def infer(
    model: Model,
    t: Any,
    y: Any,
    method: Method | None = None,
    *,
    priors: Mapping[str, Any],
    random: Sequence[str] | str | None = None,
    known: Mapping[str, Any] | None = None,
    chains: int = 4,
    draws: int | None = None,
    warmup: int | None = None,
    executor: Any = None,
    step: float | None = None,
    solver: Solver | None = None,
    tolerance: float | None = None,
    frame: float | None = None,
    inputs: Any = None,
    unit: Any = None,
    origin: Any = None,
    seed: int | None = None,
) -> Inference:
    """Draws from the posterior of the params that have `priors`. The chains start near the model's own values.

    t, y      One series or several, as for `filter`.
    method    Gives the likelihood. By default the EKF where that is exact, and otherwise particles.
    priors    For each name in `params`, a distribution from scipy.stats. An array's elements each have it.
    random    Names of params that differ between the series at random. Each needs a prior for its spread, NAME_sd.
    known     For params that differ in a known way, a value for each series.
    draws     In each chain. By default 1,000, doubled up to 8,000 while R-hat or the effective sizes are poor.
    warmup    The iterations that tune each chain, and are thrown away. More are added if the chains still disagree.
    executor  Any `concurrent.futures` executor, or a Dask client. By default, all of this machine's cores.

    Ctrl-C returns the draws so far. An `InferenceWarning` gives any of the result's `objections`.
    """
    require_model(model)
    data, labels = map(list, zip(*read_many(Labels.of(model, unit, origin), t, y, inputs)))
    check_data(model, data)
    if method is not None:
        check_method(method, ())
    options = Options(step, tolerance, frame, settle_seed(seed), solver)
    target = Target(model, copy.deepcopy(data), priors, random, known, method, options)
    count, warmup = require_count("chains", chains), None if warmup is None else require_count("warmup", warmup)

    with suppress(NoGradient):
        sampler: Any = Hamiltonian.of(target, warmup)
        return Inference(Chains(target, sampler, count), labels, is_many(t, y))._extended(draws, executor)
    sampler = AdaptiveMetropolis.of(target, warmup)
    return Inference(Chains(target, sampler, count), labels, is_many(t, y))._extended(draws, executor)
