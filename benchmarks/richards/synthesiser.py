"""The true synthesiser: four parameters -> Distinctive Regions Model -> lossy tube -> RPS-weighted PLP cepstra.

`reference` chains the package's general parts. `Synthesiser` is the same mapping made as fast as we could, so that it
is a fair rival inside the loop: one length, eight chain matrices from tables, and float32 vectors across shapes.
"""

import numba
import numpy as np

from statespeech.speech.acoustics import regions, tube
from statespeech.speech.dsp import plp
from statespeech.speech.models.richards import CEPSTRA, TOP_HERTZ

LENGTH = 17.5  # cm
BINS = 129  # those of the front end
BLOCK = 128
LEAST_BANDWIDTH = 3  # Hz, without losses: narrower peaks would fall between frequencies, and add false minima
compiled = numba.njit(cache=True, fastmath=True, error_model="numpy")


def _source(hertz: np.ndarray) -> np.ndarray:
    """The power of the glottal flow after radiation, which falls by 6 dB an octave."""
    return 1 / (1 + (hertz / 200) ** 2)


def region_areas(parameters: np.ndarray) -> np.ndarray:
    """Areas (..., 30) in cm², glottis first, for parameters (..., 4) from -1 to 1. Zeros give a uniform tube."""
    return regions.NEUTRAL_AREA * np.exp(parameters @ regions.LOG_AREA_BASIS)


def log_spectrum(cepstra: np.ndarray, rate: int, hertz: np.ndarray) -> np.ndarray:
    """The smooth auditory spectrum (..., len(hertz)) that RPS cepstra describe, in dB of intensity about its mean."""
    n = np.arange(1, cepstra.shape[-1] + 1)
    angles = np.pi * plp.bark(hertz) / plp.bark(rate / 2)
    return (cepstra / n) @ np.cos(np.outer(n, angles)) * 20 / np.log(10) / plp.COMPRESSION


def reference(parameters: np.ndarray) -> np.ndarray:
    hertz = np.linspace(0, TOP_HERTZ, BINS)
    power = np.abs(tube.transfer(region_areas(parameters), LENGTH, hertz)) ** 2
    return plp.rps_cepstra(power * _source(hertz), 2 * TOP_HERTZ)


class Synthesiser:
    """Cepstra (N, 10) of parameters (N, 4). Without `lossy`, the walls and the air take no energy."""

    def __init__(self, lossy: bool = True, bins: int = BINS) -> None:
        hertz = np.linspace(0, TOP_HERTZ, bins)
        self.weights = (plp._band_weights(2 * TOP_HERTZ, bins) * _source(hertz)[:, None])[:, 1:-1].astype("f")
        s = 2j * np.pi * np.maximum(hertz, 1e-6)[:, None] + (not lossy) * np.pi * LEAST_BANDWIDTH
        alpha = lossy * np.sqrt(s * tube.VISCOSITY)
        beta = lossy * s * tube.CLOSED_RESONANCE**2 / ((s + tube.WALL_DAMPING) * s + tube.WALL_STIFFNESS) + alpha
        gamma = np.sqrt((alpha + s) / (beta + s))
        phase = gamma * (beta + s) * LENGTH / 30 * np.array(regions.SECTIONS_PER_REGION) / tube.SOUND_SPEED
        chains = np.stack([np.cosh(phase), np.sinh(phase) * gamma, np.sinh(phase) / gamma], axis=-1)
        self.chains = chains.astype(np.complex64).view("f")
        self.reactance = (s.imag[:, 0] * 8 / (3 * np.pi**1.5 * tube.SOUND_SPEED)).astype("f")  # for lips of 1 cm²
        inner = np.eye(self.weights.shape[1])
        self.cosines = np.fft.irfft(np.c_[inner[0], inner, inner[-1]])[:, : CEPSTRA + 1].T.astype("f")
        last_sections = np.cumsum(regions.SECTIONS_PER_REGION) - 1
        self.basis = regions.LOG_AREA_BASIS[:, last_sections].T.astype("f")

    def __call__(self, parameters: np.ndarray) -> np.ndarray:
        blocks = np.zeros((-(-len(parameters) // BLOCK), BLOCK, 4), "f")
        blocks.reshape(-1, 4)[: len(parameters)] = parameters
        areas = np.float32(regions.NEUTRAL_AREA) * np.exp(self.basis @ blocks.transpose(0, 2, 1))
        bands = _bands(areas, 1 / areas, np.sqrt(areas[:, -1]), self.chains, self.reactance, self.weights)
        loudness = np.exp(np.float32(plp.COMPRESSION) * np.log(bands))
        return _cepstra(self.cosines @ loudness)[: len(parameters)]


@compiled
def _bands(areas, inverses, lip_roots, chains, reactance, weights):
    bands = np.zeros((len(areas), weights.shape[1], BLOCK), np.float32)
    resistance = np.float32(tube.LIP_RESISTANCE)
    power = np.empty(BLOCK, np.float32)
    for block in range(len(areas)):
        area, inverse, lip_root = areas[block].ravel(), inverses[block].ravel(), lip_roots[block]
        for k in range(len(chains)):
            chain = chains[k].ravel()
            for n in range(BLOCK):
                x = reactance[k] * lip_root[n]
                load = resistance * x / (resistance * resistance + x * x) * inverse[7 * BLOCK + n]
                p, q, u, v = load * x, load * resistance, np.float32(1), np.float32(0)  # pressure p + jq, flow u + jv
                for region in range(7, -1, -1):
                    cr, ci, sr = chain[6 * region], chain[6 * region + 1], chain[6 * region + 2]
                    si, hr, hi = chain[6 * region + 3], chain[6 * region + 4], chain[6 * region + 5]
                    a, b = area[region * BLOCK + n], inverse[region * BLOCK + n]
                    p, q, u, v = (
                        cr * p - ci * q + b * (sr * u - si * v),
                        cr * q + ci * p + b * (sr * v + si * u),
                        cr * u - ci * v + a * (hr * p - hi * q),
                        cr * v + ci * u + a * (hr * q + hi * p),
                    )
                power[n] = np.float32(1) / (u * u + v * v)
            for band in range(weights.shape[1]):
                weight, total = weights[k, band], bands[block, band]
                if weight > 1e-14:
                    for n in range(BLOCK):
                        total[n] += weight * power[n]
    return bands


@compiled
def _cepstra(autocorrelations):
    """Levinson's recursion, then Newton's identities."""
    out = np.empty((len(autocorrelations) * BLOCK, CEPSTRA))
    work = np.zeros((4, CEPSTRA + 1, BLOCK), np.float32)
    a, older, sums, error, reflection = work[0], work[1], work[2], work[3, 0], work[3, 1]
    for block in range(len(autocorrelations)):
        r = autocorrelations[block]
        for order in range(1, CEPSTRA + 1):
            for n in range(BLOCK):
                error[n] = r[0, n] if order == 1 else error[n] - error[n] * reflection[n] * reflection[n]
                reflection[n] = -r[order, n] / error[n]
            for i in range(1, order):
                for n in range(BLOCK):
                    reflection[n] -= a[i, n] * r[order - i, n] / error[n]
                    older[i, n] = a[i, n]
            for i in range(1, order):
                for n in range(BLOCK):
                    a[i, n] += reflection[n] * older[order - i, n]
            for n in range(BLOCK):
                a[order, n] = reflection[n]
        for order in range(1, CEPSTRA + 1):
            for n in range(BLOCK):
                sums[order, n] = np.float32(-order) * a[order, n]
            for i in range(1, order):
                for n in range(BLOCK):
                    sums[order, n] -= a[i, n] * sums[order - i, n]
            for n in range(BLOCK):
                out[block * BLOCK + n, order - 1] = sums[order, n]
    return out
