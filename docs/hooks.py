"""What mkdocs.yml adds to the build: a MkDocs hook for formulas, and a Griffe extension for the docstrings."""

import re
from html import unescape

import griffe
from latex2mathml.converter import convert

INLINE_FORMULA = re.compile(r"\$<code>(.*?)</code>\$", re.DOTALL)
BLOCK_FORMULA = re.compile(r'<div class="math">(.*?)</div>', re.DOTALL)
ALIGNED_ENTRY = re.compile(r"^(\w+(?:, \w+)*) {2,}(?=\S)", re.MULTILINE)


def on_page_content(html, **context):
    """Turn GitHub's two forms of LaTeX into MathML, which browsers show with no script and no network."""
    html = INLINE_FORMULA.sub(lambda match: convert(unescape(match[1])), html)
    return BLOCK_FORMULA.sub(lambda match: f"<p>{convert(unescape(match[1]), display='block')}</p>", html)


def as_list(paragraph):
    """A paragraph with names in one column and their meanings in the next, as a Markdown list."""
    if not ALIGNED_ENTRY.match(paragraph):
        return paragraph
    return ALIGNED_ENTRY.sub(r"- `\1`: ", re.sub(r"\n +", " ", paragraph))


def field_table(cls):
    """A dataclass's fields with the comments beside them, if it has any such comments."""
    fields = [field for field in cls.attributes.values() if field.annotation and "property" not in field.labels]
    comments = {
        field.name: field.source.partition("  #")[2].lstrip(": ")
        for field in fields
        if not field.inherited and not field.name.startswith("_")
    }
    if not any(comments.values()):
        return ""
    rows = [f"| `{name}` | {comment.replace('|', '&#124;')} |" for name, comment in comments.items()]
    return "\n".join(["| Field | Meaning |", "|---|---|", *rows])


class PlainDocstrings(griffe.Extension):
    """The docstrings are laid out for `help`. This makes Markdown of them."""

    def on_instance(self, *, obj, **context):
        if obj.docstring:
            obj.docstring.value = "\n\n".join(map(as_list, obj.docstring.value.split("\n\n")))

    def on_class(self, *, cls, **context):
        if cls.docstring and (table := field_table(cls)):
            cls.docstring.value += "\n\n" + table
