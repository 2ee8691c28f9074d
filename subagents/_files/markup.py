"""The text that a reader sees in a tree of elements, and how HTML's elements look."""

import re
from collections.abc import Callable
from typing import Any

from subagents._files.limits import parsing

# How an element looks: a function from the text inside it to the text that is seen.
Look = Callable[[str], str]
_SUPERSCRIPTS = str.maketrans("0123456789", "⁰¹²³⁴⁵⁶⁷⁸⁹")


def render(node: Any, look_of: Callable[[Any], Look]) -> str:
    inner = "".join(render(child, look_of) + (child.tail or "") for child in node)
    return look_of(node)((node.text or "") + inner)


def shown_as(form: str) -> Look:
    """A look that puts the text in place of `{}`, if the form has that."""
    return form.format


def raised(text: str) -> str:
    """Write digits as superscripts, so that a note's mark is no part of the number before it."""
    return text.translate(_SUPERSCRIPTS)


def cell(text: str) -> str:
    # A cell that holds a table, several fields or several numbers keeps its lines.
    text = text.strip()
    return (
        text if re.search(r"[\t:]|\d\s*\n\s*\d", text) else re.sub(r"\s*\n\s*", " ", text)
    ) + "\t"


def row(text: str) -> str:
    return text.strip("\t ") + "\n"


# An empty form is a gap, since the text on the two sides of a struck word is not one word.
_HTML = {
    name: look
    for names, look in {
        "head title script style template": shown_as(""),
        "s strike del": shown_as(" "),
        "p h1 h2 h3 h4 h5 h6 blockquote pre table hr": shown_as("\n{}\n\n"),
        "div li dt dd br caption section article header footer address figcaption": shown_as(
            "\n{}\n"
        ),
        "td th": cell,
        "tr": row,
        "sup": raised,
    }.items()
    for name in names.split()
} | {"br": shown_as("\n")}
_STYLES = {
    r"display:none|visibility:hidden|mso-hide:all": shown_as(""),
    r"line-through": shown_as(" "),
    r"vertical-align:super": raised,
    r"display:table-cell": cell,
}


def html_text(page: str) -> str:
    """Return what a browser would show. Of a style sheet, only rules for one class are applied."""
    with parsing("web page"):
        from lxml import etree, html

        parser = html.HTMLParser(encoding="utf-8", huge_tree=True, remove_comments=True)
        root = etree.fromstring(page.encode() + b" <p>", parser)
        sheet = re.sub(
            r"@media[^{]*\{(?:[^{}]*\{[^{}]*\})*|/\*.*?\*/",
            "",
            "}".join(root.xpath("//style/text()")),
        )
        rules = dict(re.findall(r"(?:^|\})\s*\w*\.([\w-]+)\s*(?=\{([^}]*))", sheet))

        def style(node: Any) -> str:
            classes = (rules.get(name, "") for name in node.get("class", "").split())
            return re.sub(r"\s", "", ";".join([*classes, node.get("style", "")])).lower()

        def look_of(node: Any) -> Look:
            own, parent = style(node) + "display:none" * ("hidden" in node.attrib), node.getparent()
            if look := next((look for css, look in _STYLES.items() if re.search(css, own)), None):
                return look
            if node.tag == "input" and node.get("type", "text") in ("text", "number", "date"):
                return lambda _: f" {node.get('value', '')} "
            if parent is not None and re.search("display:(?:inline-)?(?:flex|grid)", style(parent)):
                return cell if "direction:column" not in style(parent) else shown_as("\n{}\n")
            return _HTML.get(node.tag, str)

        kept = {node for pre in root.iter("pre") for node in pre.iter()}
        for node in root.iter():
            if node not in kept:
                node.text = node.text and re.sub(r"[ \t\n\f]+", " ", node.text)
            if node.getparent() not in kept:
                node.tail = node.tail and re.sub(r"[ \t\n\f]+", " ", node.tail)
        return re.sub(r"(?<! ) *([\n\t]) *", r"\1", render(root, look_of))
