"""The rules in CONTRIBUTING.md on what may import what."""

import ast
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parents[1] / "statespeech"
LAYERS = [
    "errors protocols archives kernels",
    "codegen",
    "model",
    "discretisation",
    "runtime",
    "posterior",
    "methods simulation",
    "forecasting",
    "results",
    "verbs",
    "streaming fitting gradients",
    "panels",
    "inference",
    "__init__",
    "speech",
    "plots",
    "corpus",
    "cli __main__",
]
HEIGHTS = {name: height for height, layer in enumerate(LAYERS) for name in layer.split()}
MODULES = sorted(".".join(path.relative_to(PACKAGE).with_suffix("").parts) for path in PACKAGE.rglob("*.py"))


def imports(module, nodes=ast.walk):
    """The full name of everything that a module imports."""
    tree = ast.parse(PACKAGE.joinpath(*module.split(".")).with_suffix(".py").read_text(encoding="utf-8"))
    for node in nodes(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def offences(forbidden, home):
    return [
        (module, name)
        for module in MODULES
        if not module.startswith(home)
        for name in imports(module)
        if name.startswith(forbidden)
    ]


def test_vectors_and_addresses_stay_in_kernels():
    vector_modules = tuple(f"statespeech.kernels.{name}." for name in ("_numba", "tiles", "angles", "maths"))
    assert offences(("numba", "llvmlite", "ctypes", *vector_modules), home="kernels.") == []


def test_numba_s_private_parts_stay_in_one_folder():
    private = "numba.core", "numba.np", "numba.cpython", "numba.extending.intrinsic", "llvmlite.ir"
    assert offences(private, home="kernels._numba.") == []
    assert offences(private, home="nowhere")


@pytest.mark.parametrize("part", HEIGHTS)
def test_imports_run_downward(part):
    """An import within a function may look up, as a result's `plot` does."""
    for module in [module for module in MODULES if module.split(".")[0] == part]:
        for name in imports(module, ast.iter_child_nodes):
            if name.startswith("statespeech."):
                assert HEIGHTS.get(name.split(".")[1], HEIGHTS["__init__"]) <= HEIGHTS[part], f"{module}: {name}"


def test_every_part_has_a_layer():
    assert {module.split(".")[0] for module in MODULES} == set(HEIGHTS)
