"""Carry a run's progress over to a newly started one, which may be in another process.

A run holds addresses of compiled code, so it cannot be copied whole. Its progress is whatever differs from a run that
has only just started, and that is all plain numbers.
"""

import copy
from collections.abc import Iterator
from typing import Any

import numpy as np

from statespeech.discretisation.problem import Problem
from statespeech.kernels import Struct
from statespeech.kernels.program import Program
from statespeech.kernels.team import Member
from statespeech.methods.gaussian.rts_smoother import History
from statespeech.methods.particle.genealogy import Genealogy
from statespeech.methods.stepwise import Memory

Path = tuple[str | int, ...]
VALUES = (np.ndarray, np.random.Generator, Memory, int, float, np.number, type(None))
# The addresses of structs, which unlike those of code differ from one run to the next; and a proposal's scratch space.
SKIPPED = ("context_addresses", "tools")
NO_PROGRESS = (Problem, Program, Member, History, Genealogy)


def _parts(owner: Any) -> dict[Any, Any]:
    if isinstance(owner, NO_PROGRESS):
        return {}
    if isinstance(owner, Struct):
        return {name: getattr(owner, name) for name in owner._layout if name not in SKIPPED}
    if isinstance(owner, list):
        return dict(enumerate(owner))
    return vars(owner) if type(owner).__module__.startswith(("statespeech.methods", "statespeech.simulation")) else {}


def numbers_in(owner: Any, path: Path = ()) -> Iterator[tuple[Path, Any, Any]]:
    """The path, owner and value of every number and array in a run."""
    for name, part in _parts(owner).items():
        if isinstance(part, VALUES):
            yield (*path, name), owner, part
        else:
            yield from numbers_in(part, (*path, name))


def progress(run: Any, fresh: Any) -> dict[Path, Any]:
    """What has changed in `run`, beside one that was started in the same way. It shares the run's memory."""
    at_start = {path: value for path, _, value in numbers_in(fresh)}
    return {
        path: value
        for path, _, value in numbers_in(run)
        if isinstance(value, np.random.Generator | Memory) or not np.array_equal(value, at_start.get(path, value))
    }


def restore(fresh: Any, changes: dict[Path, Any]) -> None:
    """Bring a newly started run to where another had got."""
    for path, owner, old in list(numbers_in(fresh)):
        # Threads all hold the same progress, so any more than were saved take the first one's.
        for saved in (path, _with_first_thread(path)):
            if saved in changes:
                if isinstance(old, np.ndarray) and old.shape == changes[saved].shape:
                    old[...] = changes[saved]  # other parts of the run may share it
                else:
                    setattr(owner, str(path[-1]), copy.deepcopy(changes[saved]))
                break


def _with_first_thread(path: Path) -> Path:
    return tuple(0 if before == "workers" else name for before, name in zip(("", *path), path))
