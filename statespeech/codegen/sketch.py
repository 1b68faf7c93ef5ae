"""What a function that has no whole trace still shows of its use of time: every symbol that it makes on the way.

It is run at one state. The ways through its `if`s may be countless, but its conditions are few, so each is only given
both answers once.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from statespeech.codegen.dtypes import sketched
from statespeech.codegen.graph import Node, walk
from statespeech.codegen.namespace import ALLOCATORS, traceable
from statespeech.codegen.symbols import decide
from statespeech.codegen.user_function import UserFunction

MOST_SYMBOLS, MOST_WORK = 5000, 500_000  # that differ, and that are made in all


class _Symbols:
    """One of each that differs."""

    def __init__(self) -> None:
        self.unique: dict[Any, Node] = {}
        self.twins: dict[int, tuple[Node, Node]] = {}  # it holds every symbol, so that no id is used again

    def __call__(self, symbol: Node) -> int:
        for node in walk([symbol], lambda node: id(node) in self.twins):
            if id(node) not in self.twins:
                operands = tuple(self.twins[id(one)][1] if isinstance(one, Node) else one for one in node.operands)
                key = node.name, node.detail, *((id(one),) if isinstance(one, Node) else one for one in operands)
                node.operands, self.twins[id(node)] = operands, (node, self.unique.setdefault(key, node))
        return id(self.twins[id(symbol)][1])


def sketch(function: UserFunction, arguments: Mapping[str, Any], p: Any, x: np.ndarray) -> tuple[list[Node], bool]:
    """The symbols, and whether they are all that there are."""
    stand_in, symbols, is_whole = traceable(function.function, ALLOCATORS), _Symbols(), True
    waiting: list[frozenset[int]] = [frozenset()]  # for each run, the conditions that are to hold
    asked: set[int] = set()

    def answer(condition: Node) -> bool:
        if (key := symbols(condition)) not in asked:
            asked.add(key)
            waiting.append(holding | {key})
        if len(symbols.unique) > MOST_SYMBOLS:
            raise OverflowError
        return key in holding

    while waiting and len(symbols.unique) <= MOST_SYMBOLS and len(symbols.twins) < MOST_WORK:
        holding, made = waiting.pop(0), list[Node]()
        token = sketched.set(made)
        decide.set(answer)
        try:
            with np.errstate(all="ignore"):
                function.invoke(stand_in, {**arguments, "x": x.copy(), "p": p})
        except Exception:
            is_whole = False
        finally:
            sketched.reset(token)
        for node in made:
            symbols(node)
    return list(symbols.unique.values())[:MOST_SYMBOLS], is_whole and not waiting
