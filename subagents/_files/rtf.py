"""RTF as a reader sees it. striprtf reads it, once hidden and struck text is taken out."""

import re
from collections.abc import Iterator

from subagents._files.limits import parsing
from subagents._files.markup import raised

# A control word and its number, another escape, a brace, or some text.
_TOKEN = re.compile(r"\\([a-z]+)(-?\d+)? ?|\\'..|\\.|[{}]|[^\\{}]+", re.DOTALL)
_UNSEEN = {"v", "strike", "striked", "deleted"}
_RAISED = {"super", "up"}
# striprtf would skip headers and footers, and print a link's address and bars for cells.
_INSTEAD = {
    **dict.fromkeys(["cell", "nestcell"], r"\tab "),
    **dict.fromkeys(["nestrow", "header", "headerr", "footer", "footerr"], r"\par "),
    "fldinst": r"\*",
    "page": r"\u12?",
}


def _seen(source: str) -> Iterator[str]:
    groups: list[set[str]] = [set()]  # This holds the formats that are on in each open group.
    notes, note_depth = list[str](), 0
    for token in _TOKEN.finditer(source.replace(r"\*\footnote", r"\footnote").rstrip("}\0\r\n ")):
        text, word, on = token[0], token[1], groups[-1]
        if text == "{":
            groups.append(set(on))
        elif text == "}":
            if len(groups) > 1:
                groups.pop()
            if len(groups) < note_depth:
                note_depth = 0
        elif word in _UNSEEN or word in _RAISED:
            (on.discard if token[2] == "0" else on.add)(word)
        elif word == "plain":
            on.clear()
        elif word == "nosupersub":
            on -= _RAISED
        elif word == "footnote":
            text, note_depth = r"\par ", len(groups)
        elif on & _UNSEEN and word in (None, "u") and text != r"\*":
            text = ""
        elif on & _RAISED and text[0] != "\\":
            text = raised(text)
        if note_depth:
            notes.append(text)
        else:
            yield _INSTEAD.get(word, text)
    yield from notes


def rtf_text(data: bytes) -> str:
    with parsing("RTF file"):
        from striprtf.striprtf import rtf_to_text

        source = "".join(_seen(data.decode("cp1252", "replace")))
        text: str = rtf_to_text(source, errors="replace")  # type: ignore[no-untyped-call]
        return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
