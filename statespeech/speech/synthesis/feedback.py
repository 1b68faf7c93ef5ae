"""Production with auditory feedback (Ramsay, section 3.3).

The speaker's internal model is the gesture model, together with an unknown offset between the log formants that the
tract makes and those that are heard. Every 10 ms the speaker filters what they hear, conditions their prior law of
controls on the wish to hear the target, and draws the next control from the result.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

import statespeech as ss
from statespeech.speech.models.gestures import diffusion, drift, stationary_std
from statespeech.speech.synthesis.articulators import MODES, linearise, log_formants
from statespeech.speech.synthesis.score import Score
from statespeech.speech.synthesis.speaker import SCATTER, WANDER, Speaker
from statespeech.speech.synthesis.take import Take

HEARD = 3  # formants
OFFSET_STD, OFFSET_SECONDS = 0.03, 1.0  # the size and the life of the offsets that the speaker expects
TOLERANCE = 0.005  # how near to its target, in log frequency, the speaker wishes a formant to sound


@dataclass(frozen=True, eq=False)
class Production:
    """A take spoken with feedback."""

    take: Take  #: what the tract did and said
    heard: np.ndarray  #: (T, 3) F1 to F3 in Hz, shifted and noisy; NaN in pauses
    believed_shift: np.ndarray  #: (T, 3) the speaker's estimate of the shift, as a ratio


def produce(
    score: Score,
    speaker: Speaker | None = None,
    *,
    shift: ArrayLike = 1.0,
    noise: float = 0.05,
    seed: int | None = None,
) -> Production:
    """Say a score while hearing one's own F1 to F3.

    Args:
        shift: multiplies the formants on their way to the ear: (3,), or (T, 3) for the frames of `speaker.plan(score)`.
        noise: the standard deviation of each heard log formant in each frame.
    """
    speaker, rng = speaker or Speaker(), np.random.default_rng(seed)
    plan = speaker.plan(score)
    shift = np.asarray(shift, float)
    if shift.shape not in ((), (HEARD,), (len(plan.time), HEARD)) or not ((shift > 0) & (shift < np.inf)).all():
        raise ValueError(f"shift must be positive ratios for F1 to F3, of shape (3,) or ({len(plan.time)}, 3).")
    if not 0 < noise < np.inf:
        raise ValueError(f"noise must be a positive number, not {noise}.")
    perturbation = np.log(shift) + rng.normal(0, noise, (len(plan.time), HEARD))
    perturbation[~plan.voiced] = np.nan

    # Both models run about the first aim.
    origin, size = plan.aims[0], MODES + 1
    plant = ss.Simulator(speaker.model, seed=int(rng.integers(2**63)))
    observer = ss.Online(internal_model(speaker, noise), ss.EKF())
    path, heard, offset = np.empty_like(plan.aims), *np.empty((2, len(plan.time), HEARD))
    control = expected = origin
    for k, now in enumerate(plan.time):
        path[k] = origin + plant.advance(now, inputs=control - origin).x[:size]
        heard[k] = log_formants(path[k, :MODES], speaker.length) + perturbation[k]
        sound, slope = linearise(expected[:MODES], speaker.length)
        known = np.r_[control - origin, sound - slope @ (expected - origin)[:MODES], slope.ravel()]
        belief = observer.update(now, heard[k], inputs=known)
        expected, offset[k] = origin + belief.mean[:size], belief.mean[-HEARD:]
        control = _draw_control(speaker, plan.aims[k], offset[k], belief.cov[-HEARD:, -HEARD:], rng)
        plant.hold(control - origin)
        observer.hold(np.r_[control - origin, known[size:]])
    return Production(speaker.sound(plan, path, rng), np.exp(heard), np.exp(offset))


def internal_model(speaker: Speaker, noise: float) -> ss.Model:
    """The speaker's own gesture model, with the offsets as three more states.

    `u` holds the control, and then the intercept and the Jacobian of the tube's log formants at the expected posture.
    """
    size, wander, stiffness = MODES + 1, speaker.variability * WANDER, np.float64(speaker.stiffness)

    def g(x: np.ndarray, t: float, u: np.ndarray) -> np.ndarray:
        return np.concatenate([drift(x, u[:size], stiffness), -x[-HEARD:] / OFFSET_SECONDS])

    def h(x: np.ndarray, t: float, u: np.ndarray) -> np.ndarray:
        return u[size : size + HEARD] + u[size + HEARD :].reshape(HEARD, MODES) @ x[:MODES] + x[-HEARD:]

    offsets = np.full(HEARD, OFFSET_STD)
    v = np.r_[diffusion(wander, stiffness), offsets * np.sqrt(2 / OFFSET_SECONDS)]
    start = ss.Gaussian(np.zeros(len(v)), std=np.r_[stationary_std(wander, stiffness), offsets])
    return ss.Model(g=g, h=h, v=v, w=ss.PerSample(noise), x0=start)


def _draw_control(
    speaker: Speaker, aim: np.ndarray, offset: np.ndarray, offset_cov: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """A draw from the prior law of controls about `aim`, given that J (control − aim) + offset is about zero."""
    slope = np.c_[linearise(aim[:MODES], speaker.length)[1], np.zeros(HEARD)]
    prior, tolerance_cov = np.diag(SCATTER**2), offset_cov + TOLERANCE**2 * np.eye(HEARD)
    gain = np.linalg.solve(slope @ prior @ slope.T + tolerance_cov, slope @ prior).T
    return rng.multivariate_normal(aim - gain @ offset, speaker.variability**2 * (prior - gain @ slope @ prior))
