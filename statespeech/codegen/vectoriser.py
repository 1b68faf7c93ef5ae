"""A graph as a table of vector instructions, for the interpreter in `kernels.tape`.

Sums and products are first merged into sums of products. Those of one shape that need only earlier results then share
vectors, as do the uses of any other operation: superword-level parallelism (Larsen and Amarasinghe 2000). Operands
that do not lie side by side are gathered, once.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import batched
from typing import Any, NamedTuple

from statespeech.codegen.graph import Node, walk
from statespeech.codegen.program import BlockFunction
from statespeech.codegen.symbols import Symbol, call, leaves
from statespeech.kernels import LANES
from statespeech.kernels.tape import GATHER, PROGRAM, SUMS, TOTALS, WIDTH

POLYNOMIAL = {"add", "subtract", "negative", "multiply"}
LONG = 12  # terms, from which a few sums are better off with a vector each
Pairs = list[tuple[int, int]]  # the registers of each term's two factors


class Step(NamedTuple):
    node: Node
    kind: Any  # an operation's name, a callee, or how many terms a sum adds and subtracts
    operands: list[Any]


def _sum_of_products(root: Node, uses: Counter[int], merged: set[int]) -> Step:
    """Take in the operations below the root that nothing else needs."""
    terms: dict[bool, list[Any]] = {True: [], False: []}
    pending: list[tuple[Any, bool]] = [(root, True)]
    while pending:
        value, is_added = pending.pop()
        if value is not root and not (isinstance(value, Node) and value.name in POLYNOMIAL and uses[id(value)] == 1):
            terms[is_added] += value, 1.0
            continue
        merged.add(id(value))
        if value.name == "multiply":
            terms[is_added] += value.operands
        else:
            pending += [(one, is_added) for one in value.operands[:-1]]
            pending.append((value.operands[-1], is_added == (value.name == "add")))
    return Step(root, (len(terms[True]) // 2, len(terms[False]) // 2), terms[True] + terms[False])


def _groups(outputs: Sequence[Any]) -> list[list[Step]]:
    """Steps of one kind that can run together, each group after those that it needs."""
    nodes = [node for node in walk(outputs) if node.operands]
    uses = Counter([*map(id, outputs), *(id(operand) for node in nodes for operand in node.operands)])
    steps, merged = [], set[int]()
    for node in reversed(nodes):
        if node.name not in POLYNOMIAL:
            steps.append(Step(node, node.detail if node.name == "call" else node.name, list(node.operands)))
        elif id(node) not in merged:
            steps.append(_sum_of_products(node, uses, merged))
    depths: dict[int, int] = {}
    groups = defaultdict[tuple[int, Any], list[Step]](list)
    for step in reversed(steps):
        depth = depths[id(step.node)] = 1 + max([depths.get(id(operand), 0) for operand in step.operands])
        groups[depth, step.kind].append(step)
    return [groups[key] for key in sorted(groups, key=lambda key: key[0])]


class Vectorised:
    """The inputs take the first registers. `outputs` are where each whole vector of results starts."""

    def __init__(self, outputs: Sequence[Any], inputs: Sequence[Node]) -> None:
        self.code: list[int] = []
        self.programs: list[tuple[BlockFunction, int]] = []  # with the lanes that each works on
        self.constants: dict[float, int] = {}  # and their registers
        self.size = len(inputs) + WIDTH
        self._registers = {id(leaf): register for register, leaf in enumerate(inputs)}
        self._gathered: dict[tuple[int, ...], int] = {}
        self._row_lengths: dict[int, int] = {}  # by a call's id
        for group in _groups(outputs):
            if isinstance(group[0].kind, tuple):
                self._add_sums(group)
            elif group[0].kind == "result":
                for node, _, (source,) in group:
                    self._registers[id(node)] = self._register(source) + node.detail * self._row_lengths[id(source)]
            else:
                self._add_program(group)
        self.outputs = self._starts(list(batched(map(self._register, outputs), WIDTH, strict=True)))

    def _allocate(self, count: int) -> int:
        start = -(-self.size // min(count, WIDTH)) * min(count, WIDTH)
        self.size = start + count
        return start

    def _register(self, value: Any) -> int:
        if isinstance(value, Node):
            return self._registers[id(value)]
        if value not in self.constants:
            self.constants[value] = self._allocate(1)
        return self.constants[value]

    def _gather(self, vectors: Sequence[tuple[int, ...]], more: int = 0) -> int:
        """Put these side by side, with room for more registers after them. Returns where they start."""
        start = self._allocate(WIDTH * len(vectors) + more)
        self.code += GATHER, start, len(vectors), 0, 0
        for vector in vectors:
            self.code += *vector, *vector[-1:] * (WIDTH - len(vector))
        return start

    def _starts(self, vectors: list[tuple[int, ...]]) -> list[int]:
        """Where each of these vectors of registers can be loaded."""
        scattered = [
            vector
            for vector in dict.fromkeys(vectors)
            if vector not in self._gathered and vector != tuple(range(vector[0], vector[0] + len(vector)))
        ]
        if scattered:
            start = self._gather(scattered)
            self._gathered |= {vector: start + WIDTH * n for n, vector in enumerate(scattered)}
        return [self._gathered.get(vector, vector[0]) for vector in vectors]

    def _terms(self, step: Step) -> tuple[Pairs, Pairs]:
        """Those added and those subtracted, in an order that makes neighbouring sums alike."""
        registers = list(map(self._register, step.operands))
        pairs = [(a, b) if a < b else (b, a) for a, b in batched(registers, 2, strict=True)]
        return sorted(pairs[: step.kind[0]]), sorted(pairs[step.kind[0] :])

    def _add_sums(self, group: list[Step]) -> None:
        """Each lane takes a sum; or, if they are few and long, each sum takes all the lanes."""
        sums = sorted(((self._terms(step), step.node) for step in group), key=lambda one: one[0])
        counts, vectors = group[0].kind, list[tuple[int, ...]]()
        if len(group) < 2 * WIDTH and sum(counts) >= LONG:
            kind, results, spare = TOTALS, len(group), [(self._register(0.0),) * 2]
            for terms, _ in sums:
                for pairs in terms:
                    for some in batched(pairs + spare * (-len(pairs) % WIDTH), WIDTH, strict=True):
                        vectors += zip(*some)
            counts = [-(-count // WIDTH) for count in counts]
        else:
            kind, results = SUMS, -(-len(group) // WIDTH)
            for lanes in batched(sums, WIDTH, strict=False):
                for term in zip(*(added + subtracted for (added, subtracted), _ in lanes)):
                    vectors += zip(*term)
        starts = self._starts(vectors)
        out = self._allocate(WIDTH * -(-len(group) // WIDTH))
        self.code += kind, out, results, *counts, *starts
        self._registers |= {id(node): out + n for n, (_, node) in enumerate(sums)}

    def _add_program(self, group: list[Step]) -> None:
        """Its operands go in the rows of a block."""
        uses = sorted(((list(map(self._register, step.operands)), step.node) for step in group), key=lambda one: one[0])
        kind, row = group[0].kind, -(-len(uses) // LANES) * LANES
        rows = [[*one, *one[-1:] * (row - len(one))] for one in zip(*(registers for registers, _ in uses))]
        x = leaves("state", range(len(rows)))
        function = BlockFunction([Symbol(kind, tuple(x))] if isinstance(kind, str) else call(kind, x))
        vectors = [vector for one in rows for vector in batched(one, WIDTH, strict=True)]
        out = self._gather(vectors, row * len(function.outputs)) + row * len(rows)
        self.code += PROGRAM, out, len(uses), len(self.programs), len(rows), len(function.outputs)
        self.programs.append((function, row))
        for n, (_, node) in enumerate(uses):
            self._registers[id(node)] = out + n
            self._row_lengths[id(node)] = row
