"""Word and PowerPoint files as a reader sees them, with tracked changes accepted.

python-docx opens the package. Its own `text` has hidden words, and lacks insertions and fields.
"""

import io
from collections.abc import Iterator
from typing import Any

from subagents._files.limits import Unreadable, parsing
from subagents._files.markup import Look, cell, raised, render, row, shown_as

_OFF = ("0", "false", "off", "noStrike")
_LOOKS = {
    **dict.fromkeys(
        ["del", "moveFrom", "Fallback", "instrText", "posOffset", "align"], shown_as("")
    ),
    **dict.fromkeys(["tab", "ptab"], shown_as("\t")),
    **dict.fromkeys(["br", "cr"], shown_as("\n")),
    "tbl": shown_as("{}\n"),
    "txbxContent": shown_as("\n{}"),
    **dict.fromkeys(["tblPr", "tableStyleId", "timing", "binData"], shown_as("")),
    "noBreakHyphen": shown_as("-"),
    "p": shown_as("{}\n\n"),
    "tc": cell,
    "tr": row,
}


def _get(node: Any, name: str, default: str = "") -> str:
    """An attribute in any namespace. That of a missing element is empty."""
    found = (v for k, v in node.items() if k.endswith(name)) if node is not None else iter([""])
    return next(found, default)


def _is_on(flag: Any) -> bool:
    return _get(flag, "}val", "1") not in ("", *_OFF)


def _format(run: Any, styles: dict[str, Any]) -> dict[str, str]:
    """A run's properties: its own, over those of its style and then of its paragraph's style."""
    own = run.find("{*}rPr")
    found = dict(own.attrib) if own is not None else {}
    names = [_get(run.find(path), "}val") for path in ("{*}rPr/{*}rStyle", "../{*}pPr/{*}pStyle")]
    sources = [run]
    for name in names:
        while (style := styles.get(name)) is not None and style not in sources:
            sources.append(style)
            name = _get(style.find("{*}basedOn"), "}val")
    for each in (each for source in sources for each in source.iterfind("{*}rPr/*")):
        found.setdefault(each.tag.rpartition("}")[2], _get(each, "}val", "1"))
    return {name: value for name, value in found.items() if value not in _OFF}


def _look(node: Any, styles: dict[str, Any]) -> Look:
    name = str(node.tag).rpartition("}")[2]
    if name == "r":
        has = _format(node, styles)
        if has.keys() & {"vanish", "strike", "dstrike"}:
            return shown_as("" if "vanish" in has else " ")
        height = has.get("baseline") or has.get("position", "")
        return (
            raised
            if has.get("vertAlign") == "superscript" or (height.isdigit() and int(height) > 4)
            else str
        )
    if name == "pPr":
        return shown_as("\f" * _is_on(node.find("{*}pageBreakBefore")))
    if name == "br" and _get(node, "}type") == "page":
        return shown_as("\f")
    if node.get("type") == "slidenum" or (
        name == "sp" and _get(node.find("*/{*}cNvPr"), "hidden") in ("1", "true")
    ):
        return shown_as("")
    return _LOOKS.get(name, str)


def _tree(part: Any) -> Any:
    from lxml import etree

    options = {"remove_blank_text": True, "remove_comments": True, "resolve_entities": False}
    return etree.fromstring(part.blob, etree.XMLParser(**options))


def _linked(part: Any, *kinds: str) -> list[Any]:
    links = [link for link in part.rels.values() if not link.is_external]
    return [link.target_part for link in links if link.reltype.rpartition("/")[2] in kinds]


def _margins(main: Any, body: Any, kind: str) -> Iterator[Any]:
    """Yield the headers or footers that are switched on."""
    settings = [_tree(part).find("{*}evenAndOddHeaders") for part in _linked(main, "settings")]
    for link in body.iterfind(f".//{{*}}sectPr/{{*}}{kind}Reference"):
        flags = {"first": [link.find("../{*}titlePg")], "even": settings}.get(_get(link, "}type"))
        if flags is None or any(map(_is_on, flags)):
            yield _tree(main.related_parts[_get(link, "}id")])


def _place(shape: Any) -> tuple[int, int]:
    """A shape's band of a quarter inch and its left edge. A title has neither, and comes first."""
    corner = shape.find(".//{*}off")
    return (0, 0) if corner is None else (int(corner.get("y")) // 228_600, int(corner.get("x")))


def office_text(data: bytes) -> str:
    """Return the text of a Word or PowerPoint file. Each slide is a page."""
    with parsing("Word or PowerPoint file", data):
        from docx.opc.package import OpcPackage

        if b"[Content_Types].xml" not in data:
            raise Unreadable("it is an archive but no Office file; save it as .docx, PDF or text")
        [main] = _linked(OpcPackage.open(io.BytesIO(data)), "officeDocument")
        body = _tree(main)
        styles = {_get(s, "}styleId"): s for part in _linked(main, "styles") for s in _tree(part)}
        styles.pop("", None)
        if body.tag.endswith("}presentation"):
            slides = [main.related_parts[_get(n, "}id")] for n in body.iterfind("*/{*}sldId")]
            pages = [[*map(_tree, [slide, *_linked(slide, "notesSlide")])] for slide in slides]
            for shapes in (page[0].find("*/{*}spTree") for page in pages):
                shapes[:] = sorted(shapes, key=_place)
            pages = [page if page[0].get("show") not in _OFF else [] for page in pages]
        else:
            notes = map(_tree, _linked(main, "footnotes", "endnotes"))
            pages = [
                [*_margins(main, body, "header"), body, *notes, *_margins(main, body, "footer")]
            ]
        return "\f".join(
            "".join(render(tree, lambda node: _look(node, styles)) for tree in page)
            for page in pages
        )
