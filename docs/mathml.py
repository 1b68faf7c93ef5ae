"""A MkDocs hook that turns the pages' LaTeX into MathML, which browsers show with no script and no network."""

import re
from html import unescape

from latex2mathml.converter import convert

FORMULA = re.compile(r'<(span|div) class="arithmatex">\s*\\[(\[](.*?)\\[)\]]\s*</\1>', re.DOTALL)


def mathml(formula):
    tag, latex = formula.groups()
    return convert(unescape(latex), display="block" if tag == "div" else "inline")


def on_page_content(html, **context):
    return FORMULA.sub(mathml, html)
