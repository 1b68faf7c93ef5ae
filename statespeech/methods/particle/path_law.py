"""The moments and errors of whole paths at one sample."""

import numpy as np

from statespeech.kernels import Matrix, Struct, Vector, block, inner, kernel, padded, struct
from statespeech.kernels.blocks import dot
from statespeech.kernels.weighted import COVARIANCES, Moments, blank_parts, means_of, moments, pool, summarise
from statespeech.methods.particle.errors import Batches, add_block, batch_sums, batches, sum_block, write_mean_errors
from statespeech.methods.particle.recording import ParticleRecord, write_moments


@struct
class PathLaw(Struct):
    moments: Moments
    batches: Batches
    whole: Vector  # the one block's share of the weight


def path_law(count: int, size: int) -> PathLaw:
    lanes = padded(count)
    return PathLaw(
        moments=moments(COVARIANCES, blank_parts(1, size), block(size + 1, count)),
        batches=batches(count, size, lanes, batch_sums(count, size, lanes)),
        whole=np.ones(1),
    )


@inner
def write_law(law: PathLaw, x: np.ndarray, weights: np.ndarray, record: ParticleRecord, row: int) -> None:
    """x has relatives side by side, and finite numbers in its spare lanes, where the weights are zero."""
    lanes, summary = weights.shape[1], law.moments
    summarise(summary, 0, x, weights, 1.0, lanes)
    pool(summary, law.whole)
    write_moments(summary, record.common, row)
    sum_block(law.batches, 0, x, weights, lanes)
    add_block(law.batches, 0, lanes, 1.0, 1.0, means_of(summary, 0), summary.mean)
    ess = 1 / dot(weights, 0, weights, 0, lanes)
    std = record.common.std[row]
    write_mean_errors(law.batches, 0, std, std, ess, record.mc_error[row])


@kernel
def write_row(law: PathLaw, x: Matrix, weights: Matrix, record: ParticleRecord, row: int) -> None:
    write_law(law, x, weights, record, row)
