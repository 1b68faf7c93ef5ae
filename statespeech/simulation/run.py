"""The run that draws independent paths, in blocks that threads share."""

import math
import time
from typing import Any

import numpy as np

from statespeech.codegen.graph import Reads, reads_of
from statespeech.discretisation.problem import Problem
from statespeech.kernels import LANES, block
from statespeech.kernels.blocks import BLOCK
from statespeech.kernels.program import NO_PROGRAM
from statespeech.kernels.random import BATCH, STRETCH, Normals, generator_for, key_for
from statespeech.kernels.team import available_threads, members, run_together
from statespeech.model.series import Chunk
from statespeech.model.traced.observation_noise import sampler
from statespeech.runtime.faults import FINE, raise_fault, require_memory
from statespeech.simulation.kernel import FEWEST_ADAPTIVE_LANES, Paths, Worker, simulate_blocks

SECONDS_PER_CALL = 0.1  # blocks are taken a few at a time, so that Ctrl-C also works on very many paths


class Simulation:
    """A run that draws `count` independent paths, with their samples if it `observes`."""

    def __init__(self, problem: Problem, count: int, observes: bool) -> None:
        self.problem, self.count, equations = problem, count, problem.equations
        self.sampler = equations.derived(sampler) if observes else None
        self.measured = problem.channels if self.sampler or (observes and not equations.has_density) else 0
        self.rng = generator_for(problem.seed, "simulation")

        require_memory(2.0 * count * problem.size, f"simulating {count:,} paths", "ask for fewer")
        fewest = FEWEST_ADAPTIVE_LANES if problem.is_adaptive else 1
        blocks, lanes = -(-count // BLOCK), max(min(count, BLOCK), fewest)
        calls_python = problem.calls_python or (self.sampler and self.sampler.calls_python)
        team = 1 if blocks < 8 or calls_python else min(available_threads(), blocks // 4)
        self.workers = self._workers(blocks, lanes, team)
        starts = problem.model.start.sample(blocks * lanes, self.rng)
        self.workers[0].blocks[:, :, :lanes] = starts.reshape(blocks, lanes, -1).transpose(0, 2, 1)
        keys = key_for(problem.seed, "simulated state"), key_for(problem.seed, "simulated observation")
        for worker in self.workers:
            worker.state_noise.key, worker.noise.key = keys
            worker.transition.bridge.key = ~keys[0]

    def _workers(self, blocks: int, lanes: int, team: int) -> list[Worker]:
        problem, equations = self.problem, self.problem.equations
        steps_per_call = max(max(2048 // lanes, 16) // max(problem.noises, 1), 1)
        states, progress = block(blocks, problem.size, lanes + 1), np.zeros((blocks, 4))
        mode = "float32" if lanes > LANES else "exact"
        transitions: list[Any] = [problem.transition(mode, lanes, steps_per_call, is_random=True) for _ in range(team)]
        is_wrapped = equations.is_bounded or equations.jumps or equations.events
        is_plain = not (equations.inputs or is_wrapped or len(equations.accumulated))
        strides = problem.is_fixed_step and is_plain and lanes <= LANES and transitions[0].solver.context.repeats
        function = self.sampler.function if self.sampler else None
        reads = function.reads if function else reads_of([*equations.h, *equations.w.flat])
        normals = self.sampler.normals if self.sampler else 0
        observations = [problem.observation(mode, BLOCK, has_samples=False) for _ in range(team)]
        return [
            Worker(
                dict(d=problem.size, m=self.measured, lanes=lanes, normals=normals),
                member=member,
                transition=transition,
                step=transition.solver.context.step if strides else NO_PROGRAM,
                observation=observation,
                sampler=function.program("exact", BLOCK, observation.known) if function else NO_PROGRAM,
                state_noise=Normals(most=steps_per_call * problem.noises * lanes, ahead=STRETCH * BATCH),
                noise=Normals(most=max(self.measured, normals) * (BLOCK + LANES), ahead=STRETCH * BATCH),
                blocks=states,
                progress=progress,
                is_time_invariant=not (self.measured and reads & (Reads.TIME | Reads.KNOWN)),
            )
            for member, transition, observation in zip(members(team), transitions, observations)
        ]

    def record(self, length: int) -> Paths:
        size, request = self.problem.size, f"keeping {self.count:,} paths at {length:,} times"
        require_memory(float(self.count) * length * (size + self.measured), request, "ask for fewer, and set step=")
        return Paths(states=np.empty((size, length, self.count)), samples=np.empty((self.measured, length, self.count)))

    def advance(self, chunk: Chunk, record: Paths, offset: int) -> None:
        rows, dof = slice(offset, offset + len(chunk.t)), self.problem.equations.dof
        if dof < math.inf:  # Student's t is a normal draw times this, which the kernel finds in y
            spreads = self.rng.chisquare(dof, (len(chunk.t), self.count, self.measured))
            record.y[:, rows] = np.sqrt(dof / spreads).transpose(1, 0, 2)
        blocks, first, group = -(-self.count // BLOCK), 0, len(self.workers)
        if chunk.index and len(chunk.t) > 1:  # the driver has already fitted this chunk to the clock
            group = blocks
        while first < blocks:
            end, began = min(first + group, blocks), time.perf_counter()
            codes = run_together(simulate_blocks, self.workers, chunk, record, offset, first, end)
            raise_fault(min(filter(None, codes), default=FINE), self.problem, chunk)
            first, group = end, group * (8 if time.perf_counter() - began < SECONDS_PER_CALL / 4 else 1)

    def observations(self, record: Paths) -> np.ndarray | None:
        return record.y if self.measured else None
