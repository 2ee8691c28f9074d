"""The text that a reader sees in a tree of elements, and how HTML's elements look."""

import collections
import re
from collections.abc import Callable
from typing import Any

from subagents._files.limits import parsing

# How an element looks: a function from the text inside it to the text that is seen.
Look = Callable[[str], str]
_SUPERSCRIPTS = str.maketrans("0123456789", "⁰¹²³⁴⁵⁶⁷⁸⁹")


def render(root: Any, look_of: Callable[[Any], Look]) -> str:
    texts: dict[Any, str] = {}
    for node in reversed(list(root.iter())):  # Each element then comes after those inside it.
        inner = "".join(texts.pop(child) + (child.tail or "") for child in node)
        texts[node] = look_of(node)((node.text or "") + inner)
    return texts[root]


def shown_as(form: str) -> Look:
    """A look that puts the text in place of `{}`, if the form has that."""
    return form.format


def raised(text: str) -> str:
    """Write digits as superscripts, so that a note's mark is no part of the number before it."""
    return text.translate(_SUPERSCRIPTS)


def cell(text: str) -> str:
    # A cell that holds a table, several fields or several numbers keeps its lines.
    if not re.search(r"[\t:]|\d[^\S\n]*+\n\s*+\d", text := text.strip()):
        text = " ".join(filter(None, map(str.strip, text.split("\n"))))
    return text + "\t"


def row(text: str) -> str:
    return text.strip("\t ") + "\n"


# Struck text leaves a space, since the words on its two sides are not one word.
_HTML = {
    name: look
    for names, look in {
        "head title script style template": shown_as(""),
        "s strike del": shown_as(" "),
        "p h1 h2 h3 h4 h5 h6 blockquote pre table hr": shown_as("\n{}\n\n"),
        "div li dt dd caption section article header footer address figcaption": shown_as("\n{}\n"),
        "br": shown_as("\n"),
        "td th": cell,
        "tr": row,
        "sup": raised,
    }.items()
    for name in names.split()
}
_STYLES = {
    "display:none|visibility:hidden|mso-hide:all": shown_as(""),
    "line-through": shown_as(" "),
    "vertical-align:super": raised,
    "display:table-cell": cell,
    "display:(?:block|flex|grid|table-row)": shown_as("\n{}\n"),
}
# Comments, and the rules for paper or a phone.
_UNUSED_CSS = re.compile(
    r"/\*.*?\*/|<!--|@media[^{]*(?:print|max-)[^{]*\{(?:[^{}]*+\{[^{}]*+\})*+", re.S
)


def _styles(root: Any) -> dict[Any, str]:
    """Each element's declarations. Of a style sheet, only the rules for one class are applied."""
    rules = collections.defaultdict[str, str](str)
    for rule in _UNUSED_CSS.sub("", "}".join(root.xpath("//style/text()"))).split("}"):
        *_, selectors, declarations = f"{{{rule}".split("{")
        for name in re.findall(r"(?:^|,)\s*+\w*+\.([\w-]++)\s*+(?=,|$)", selectors):
            rules[name] += f";{declarations}"
    styles = {}
    for node in root.iter():
        given = [*(rules[name] for name in node.get("class", "").split()), node.get("style", "")]
        given += ["display:none"] * ("hidden" in node.attrib)
        last = dict(
            re.findall(r"(?:^|;)([\w-]++):([^;]{0,40})", "".join(";".join(given).split()).lower())
        )
        styles[node] = ";".join(map(":".join, last.items()))
    return styles


def _look(node: Any, styles: dict[Any, str]) -> Look:
    own, parent = styles[node], styles.get(node.getparent(), "")
    look = next((look for css, look in _STYLES.items() if re.search(css, own)), None)
    if node.tag in ("input", "select") and "display:none" not in own:
        value = node.value if node.get("type", "text") in ("text", "number", "date") else ""
        chosen = node.xpath("(.//option[@selected]|.//option[1])[last()]//text()")
        return lambda _: f" {''.join(chosen) or value or ''} "
    if not look and re.search("display:(?:flex|grid)", parent):
        return shown_as("\n{}\n") if "direction:column" in parent else cell
    return look or _HTML.get(node.tag, str)


def html_text(page: str) -> str:
    """Return what a browser would show."""
    with parsing("web page"):
        from lxml import etree, html

        parser = html.HTMLParser(
            encoding="utf-8", huge_tree=True, remove_comments=True, remove_pis=True
        )
        root = etree.fromstring(page.encode() + b" <p>", parser)
        styles, kept = _styles(root), {node for pre in root.iter("pre") for node in pre.iter()}
        for node in root.iter():
            if node not in kept:
                node.text = node.text and re.sub(r"[ \t\n\f]+", " ", node.text)
            if node.getparent() not in kept:
                node.tail = node.tail and re.sub(r"[ \t\n\f]+", " ", node.tail)
        return re.sub(r"(?<! ) *([\n\t]) *", r"\1", render(root, lambda node: _look(node, styles)))
