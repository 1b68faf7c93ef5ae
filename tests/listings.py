"""The manual's code, for tests to run."""

import ast
import re
from pathlib import Path
from types import SimpleNamespace

DOCS = Path(__file__).parents[1] / "docs"
DEFINING = ast.Import | ast.ImportFrom | ast.FunctionDef | ast.ClassDef


def definitions(page):
    """What a page's imports, functions and classes define. Its other blocks are left to test_docs."""
    blocks = re.findall(r"^```python\n(.*?)^```", (DOCS / page).read_text(encoding="utf-8"), re.MULTILINE | re.DOTALL)
    tree = ast.parse("\n".join(blocks))
    tree.body = [node for node in tree.body if isinstance(node, DEFINING)]
    names = {"__name__": "listing"}
    exec(compile(tree, page, "exec"), names)
    return SimpleNamespace(**names)
