"""The choice of a proposal for a sample that the model alone would leave few particles near.

Every choice is made from the past, the sample, and draws that are thrown away, so the likelihood stays unbiased.
"""

import math

import numpy as np
from numba import types

from statespeech.discretisation.problem import Problem
from statespeech.kernels import inner, rows_of
from statespeech.kernels._numba.jit import address_of, keyed_by_source
from statespeech.kernels._numba.structs import BLOCK_TYPE
from statespeech.kernels.blocks import copy, fill
from statespeech.kernels.random import seek
from statespeech.methods.particle.engine import BLOCK, GUIDED, NESTED, PRIOR, Engine, Proposal, nest
from statespeech.methods.particle.genealogy import FACTS, IS_FILTERED, Genealogy, parents_of, row_for, write_block
from statespeech.methods.particle.guided_proposal import Guide, find_peaks, guide
from statespeech.methods.particle.guided_proposal import propose as steer
from statespeech.methods.particle.linearisation import cross_row, descend, log_share, set_parents
from statespeech.methods.particle.particles import lanes_in
from statespeech.methods.particle.pilot import PILOT_STREAM, draw_pilot, pilot_lanes, pilot_outcome
from statespeech.methods.particle.window import CONTROLS, RESIDUALS, Window, plan_of

ENOUGH = 0.2  # of the effective particles, for a proposal to leave
PARTICLES_PER_DESCENT = 250  # that finds no new peak; so the search for peaks grows with the particles
WITHIN_REACH = 5.0  # how far the model's own draws may lie below the guide's in log weight, for nesting to be of use


def proposal(problem: Problem, window: Window, lanes: int, steers_start: bool) -> Proposal:
    tools = guide(problem, window, lanes, steers_start)
    both = Guide._numba_type_, Engine._numba_type_
    return Proposal(
        choose=address_of(choose, *both, types.boolean),
        propose=address_of(propose, *both, Genealogy._numba_type_, types.int64, BLOCK_TYPE),
        tools=tools,
    )


@inner
def _address_draws(guide: Guide, engine: Engine, stream: int, first_label: int, purpose: int) -> None:
    bridge, guide.normals.key = guide.crossing.transition.bridge, engine.normals.key
    bridge.key, bridge.first_label = engine.transition.bridge.key, first_label
    seek(guide.normals, engine.step, stream, (4 + purpose) << 36)


@inner
def _try_guide(guide: Guide, engine: Engine, is_anchored: bool) -> tuple[float, float]:
    """The `pilot_outcome` of the guided proposal."""
    x = rows_of(engine.pilot, 0, len(guide.parents))
    draw_pilot(engine, is_anchored)
    if not find_peaks(guide, engine.window, 2 + engine.particles.count // PARTICLES_PER_DESCENT):
        return -math.inf, 0.0
    if guide.model.is_exact:
        return 0.0, 1.0
    steer(guide, engine.window, x, engine.increments, pilot_lanes(engine), True)
    return pilot_outcome(engine)


@inner
def _should_look_back(guide: Guide, engine: Engine) -> bool:
    """Whether the whole window would leave far more particles than its last step alone. Only the anchor has a say."""
    model, window, size = guide.model, engine.window, len(guide.parents)
    set_parents(model, window, 0, window.mean, window.cov)
    fill(model.points, 0.0, model.points.shape[1])
    if descend(model, window) == math.inf:
        return False
    last = window.drawn if window.has_constants else window.rows - 1
    alone = math.exp(log_share(model, plan_of(window, last, RESIDUALS), size + plan_of(window, last, CONTROLS)))
    if alone > ENOUGH or math.exp(log_share(model, 0, size)) < 2 * alone:
        return False
    total, share = _try_guide(guide, engine, True)
    return total > -math.inf and (share > max(2 * alone, 3 / pilot_lanes(engine)) or alone * engine.particles.count < 3)


@keyed_by_source
def choose(guide: Guide, engine: Engine, looks_back: bool) -> None:
    """Set the proposal's `way`: if it `looks_back`, to `BLOCK` or `PRIOR`, and otherwise to `GUIDED` or `NESTED`."""
    window, proposal = engine.window, engine.proposal
    _address_draws(guide, engine, PILOT_STREAM, 2 * engine.particles.count, looks_back)
    if looks_back:
        proposal.way = BLOCK if _should_look_back(guide, engine) else PRIOR
        return
    set_parents(guide.model, window, window.rows - 1, engine.posterior.mean, engine.posterior.cov)
    total, share = _try_guide(guide, engine, False)
    proposal.way = GUIDED
    if share < ENOUGH:
        parents, kept = rows_of(engine.pilot, 0, len(guide.parents)), rows_of(engine.kept, 0, len(guide.parents))
        draw_pilot(engine, False)
        nest(engine, parents, kept, proposal.children, pilot_lanes(engine))
        nested_total, nested_share = pilot_outcome(engine)
        if total == -math.inf or (nested_share > share and nested_total > total - WITHIN_REACH):
            proposal.way = NESTED
    if proposal.way == GUIDED and not window.is_open and len(window.x):
        window.is_fragile = share < ENOUGH or log_share(guide.model, 0, len(guide.parents)) < math.log(ENOUGH)


@inner
def _rewrite_past(guide: Guide, engine: Engine, past: Genealogy, kept: np.ndarray, first: int, count: int) -> None:
    """Record a block's chosen controls, and the states that they lead through before the current sample."""
    window, x, size = engine.window, guide.parents, len(guide.parents)
    for row in range(guide.model.first, window.rows):
        top, at = plan_of(window, row, CONTROLS), row_for(past, engine.step) - (window.rows - 1 - row)
        skipped = top - plan_of(window, guide.model.first, CONTROLS)
        controls = rows_of(kept, size + skipped, plan_of(window, row + 1, CONTROLS) - top)
        if row < window.rows - 1:
            cross_row(guide.crossing, window, row, x, controls, count)
        if at >= 0:
            write_block(controls, past.controls, at, first, count)
        if at >= 0 and row < window.rows - 1:
            write_block(x, past.states, at, first, count)
            past.facts[at * FACTS + IS_FILTERED] = False
            for lane in range(first, first + count):
                parents_of(past, at + 1)[lane] = lane


@keyed_by_source
def propose(guide: Guide, engine: Engine, past: Genealogy, index: int, x: np.ndarray) -> None:
    """Replace a block of parents by their children, and write the increments of their log weights."""
    count, first = lanes_in(engine.particles, index), index * engine.particles.lanes
    _address_draws(guide, engine, index, first, 0)
    if not len(past.states):
        steer(guide, engine.window, x, engine.increments, count, False)
        return
    kept = rows_of(engine.kept, 0, guide.model.latent)
    copy(x, rows_of(kept, 0, len(x)), count)
    steer(guide, engine.window, kept, engine.increments, count, False)
    copy(kept, x, count)
    _rewrite_past(guide, engine, past, kept, first, count)
