"""`search` and `lookup` over the run's folder.

Neither remembers a call, because calls run in parallel and are replayed from the journal.
"""

import difflib
import functools
import math
import os
import re
import threading
import unicodedata
from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path, PurePosixPath

import attrs

from subagents._core.tool import InputError, ToolContext, ToolError, tool
from subagents._values.json import shorten
from subagents.tools._documents import Unreadable, clip, fold, parse_file, sentence_ends
from subagents.tools._fields import label_pattern

_MAX_FILES = 20_000
_MAX_CHARACTERS = 50_000_000
_PASSAGE = 600
_SENTENCE = 300
_SHOWN = 5
_TITLE_WEIGHT = 3
_K1, _B = 1.2, 0.75  # BM25's customary constants

# Parallel first calls wait for one index rather than each building its own.
_INDEXING = threading.Lock()
_ACCENTS = re.compile("[\u0300-\u036f]")
_WORD = re.compile(r"[\u2e80-\u9fff]|[^\W_\u2e80-\u9fff]+")
_BLOCK = re.compile(r"\n\s*\n|\n(?=[ \t]*(?:[-*•|]|#+|\d+[.)])\s)")
_COMMON = frozenset(
    re.findall(
        r"\w+",
        "a an and are as at be by did do doe for from how in is it of on or that the thi to "
        "was were what when where which who why with",
    )
)


@attrs.frozen
class _File:
    """A file as listed. Equal listings share an index."""

    name: str
    version: tuple[int, int, int] | None = None
    fault: str = ""


@attrs.frozen
class _Document:
    name: str
    title: str
    pages: tuple[str, ...]
    terms: Mapping[str, int]
    length: int


@attrs.frozen
class _Index:
    documents: tuple[_Document, ...]
    named: Mapping[str, list[_Document]]
    faults: Mapping[str, str]


def _words(text: str) -> list[str]:
    if not text.isascii():
        text = _ACCENTS.sub("", unicodedata.normalize("NFKD", text))
    return _WORD.findall(text.casefold())


def _terms(text: str) -> list[str]:
    """Words without a plural's s, which is all the stemming that is safe in any language."""
    return [word.removesuffix("s") if len(word) > 3 else word for word in _words(text)]


def _key(name: str) -> str:
    return " ".join(_words(name)) or name


def _is_hidden(name: str) -> bool:
    return name.startswith((".", "~$")) or name.lower() in ("thumbs.db", "desktop.ini", "__macosx")


def _listed(root: Path, name: str, entry: os.DirEntry[str]) -> _File:
    if entry.is_symlink():
        target = Path(os.path.realpath(entry))
        if not target.is_relative_to(root) or any(map(_is_hidden, target.relative_to(root).parts)):
            return _File(name, fault="it links outside the folder or to a hidden file")
    try:
        status = entry.stat()
    except OSError as error:
        return _File(name, fault=str(error.strerror))
    return _File(name, (status.st_size, status.st_mtime_ns, status.st_ctime_ns))


def _listing(root: Path) -> tuple[_File, ...]:
    files, folders = [], [""]
    while folders:
        folder = folders.pop()
        try:
            with os.scandir(root / folder) as entries:
                visible = [entry for entry in entries if not _is_hidden(entry.name)]
        except OSError as error:
            files.append(_File(folder or ".", fault=str(error.strerror)))
            continue
        for entry in visible:
            if entry.is_dir(follow_symlinks=False):
                folders.append(f"{folder}{entry.name}/")
            else:
                files.append(_listed(root, folder + entry.name, entry))
        if len(files) > _MAX_FILES:
            raise InputError(f"The folder {root} has over {_MAX_FILES} files; give a smaller one.")
    return tuple(sorted(files, key=lambda file: file.name))


@functools.lru_cache(maxsize=4)
def _build(root: Path, files: tuple[_File, ...]) -> _Index:
    stems = Counter(PurePosixPath(file.name).stem for file in files)
    documents, faults, size = [], {}, 0
    named: dict[str, list[_Document]] = {}
    for file in files:
        try:
            if file.fault:
                raise Unreadable(file.fault)
            pages = parse_file(root / file.name)
        except Unreadable as error:
            faults[file.name] = str(error)
            continue
        size += sum(map(len, pages))
        if size > _MAX_CHARACTERS:
            raise InputError(
                f"The folder {root} has over {_MAX_CHARACTERS:,} characters; give a smaller one."
            )
        path = PurePosixPath(file.name)
        terms = Counter(_terms(fold("\n".join(pages))) + _terms(path.stem) * _TITLE_WEIGHT)
        title = path.stem if stems[path.stem] == 1 else file.name
        documents.append(_Document(file.name, title, pages, terms, terms.total()))
        for key in {_key(path.stem), _key(path.name), _key(file.name)}:
            named.setdefault(key, []).append(documents[-1])
    return _Index(tuple(documents), named, faults)


def _unread(index: _Index) -> str:
    """A last line that names the files which were not searched, if there are any."""
    # A remedy that applies to every PDF is worth its length; the others are for people.
    names = [
        f"{name} ({fault if 'pip install' in fault else fault.partition(';')[0]})"
        for name, fault in list(index.faults.items())[:3]
    ]
    more = f" and {len(index.faults) - 3} more" if len(index.faults) > 3 else ""
    return f"\nCould not read: {', '.join(names)}{more}" if names else ""


def _index(context: ToolContext) -> _Index:
    given = context.inputs.get("folder")
    if not given or not isinstance(given, str | os.PathLike):
        raise InputError("There is nothing to search; give the run a path as the input 'folder'.")
    given = os.path.expanduser(given)
    if not os.path.isdir(given):
        raise InputError(f"There is no folder at {given}; check the input 'folder'.")
    root = Path(given).resolve()
    files = _listing(root)
    with _INDEXING:
        index = _build(root, files)
    if not index.documents:
        raise InputError(
            f"The folder {root} has nothing to read; add text, PDF or Word files.{_unread(index)}"
        )
    return index


def _named(index: _Index, name: str) -> list[_Document]:
    """The documents of this title or path. "C++" is not "C" when there are both."""
    alike = index.named.get(_key(name), [])
    name = name.strip().casefold()
    return [d for d in alike if name in (d.title.casefold(), d.name.casefold())] or alike


def _sentences(document: _Document) -> Iterator[tuple[int, str]]:
    for number, page in enumerate(document.pages, 1):
        for block in _BLOCK.split(page):
            start = 0
            for end in (*sentence_ends(block, 0, len(block)), len(block)):
                end += 1 + block.startswith(tuple("\"”’')"), end + 1)
                if sentence := fold(block[start:end]):
                    yield number, sentence
                start = end


def _around(text: str, at: int, limit: int) -> str:
    """A short stretch of the text that includes this position."""
    if len(text) > limit and at > limit // 2:
        start = at - limit // 3
        text = "…" + text[max(start, text.find(" ", start, at) + 1) :]
    return text if len(text) <= limit else clip(text, limit) + "…"


def _rank(index: _Index, query: str) -> tuple[list[_Document], dict[str, float]]:
    """The matching documents by BM25, and the weight of each of the query's terms."""
    terms = set(_terms(query))
    total = len(index.documents)
    average = sum(document.length for document in index.documents) / total or 1
    scores: dict[int, float] = {}
    weights = {}
    for term in sorted(terms - _COMMON or terms):
        holders = [(n, d) for n, d in enumerate(index.documents) if term in d.terms]
        weights[term] = math.log(1 + (total - len(holders) + 0.5) / (len(holders) + 0.5))
        for n, document in holders:
            count, damping = document.terms[term], _K1 * (1 - _B + _B * document.length / average)
            scores[n] = scores.get(n, 0) + weights[term] * count / (count + damping)
    return [index.documents[n] for n in sorted(scores, key=lambda n: (-scores[n], n))], weights


def _passage(document: _Document, weights: Mapping[str, float]) -> tuple[int, str]:
    """The page and text from the weightiest sentence on, which without weights is the first."""
    sentences = list(_sentences(document))
    if not sentences:
        return 1, "(empty)"
    if sum(len(sentence) + 1 for _, sentence in sentences) <= _PASSAGE:
        weights = {}  # all of it fits
    held = [sorted(weights.keys() & _terms(sentence)) for _, sentence in sentences]
    best = max(range(len(held)), key=lambda n: sum(weights[term] for term in held[n]))
    page, text = sentences[best]
    rarest = max(held[best], key=weights.__getitem__, default="")
    at = max(0, text.casefold().find(rarest))
    for _, sentence in sentences[best + 1 :]:
        if len(text) + len(sentence) >= _PASSAGE and len(text) > _PASSAGE // 3:
            break
        text += " " + sentence
    return page, _around(text, at, _PASSAGE)


def _similar(index: _Index, name: str) -> str:
    titles = {document.title.casefold(): document.title for document in index.documents}
    close = difflib.get_close_matches(name[:100].casefold(), titles, _SHOWN)
    if close:
        return f" Similar titles: {'; '.join(titles[title] for title in close)}"
    return f" Some titles: {'; '.join(list(titles.values())[:_SHOWN])}"


@tool
def search(query: str, context: ToolContext) -> str:
    """Find the best document for a title or some keywords, and read a passage of it."""
    index = _index(context)
    ranked, weights = _rank(index, query)
    exact = _named(index, query)
    if not exact and not ranked:
        raise ToolError(
            f"No document matches {shorten(query, 80)!r}; try other words."
            f"{_similar(index, query)}{_unread(index)}"
        )
    best = (exact or ranked)[0]
    page, passage = _passage(best, {} if exact else weights)
    others = [d.title for d in exact + ranked[: _SHOWN + 1] if d is not best]
    also = f"\nAlso matching: {'; '.join(list(dict.fromkeys(others))[:_SHOWN])}" if others else ""
    return f"{best.title} (page {page}): {passage}{also}{_unread(index)}"


def _chosen(index: _Index, document: str) -> list[_Document]:
    # The name is only ever compared with the listing, never opened, so it cannot lead outside.
    if found := _named(index, document):
        return found
    for name, fault in index.faults.items():
        if _key(document) in (_key(name), _key(PurePosixPath(name).stem)):
            raise ToolError(f"Cannot read {name}: {fault}.")
    raise ToolError(f"There is no document {shorten(document, 80)!r}.{_similar(index, document)}")


@tool
def lookup(keyword: str, context: ToolContext, document: str = "", start: int = 0) -> str:
    """Read sentences that hold a word or phrase. To look in one document, give its title."""
    if not 0 < len(keyword.strip()) <= 200 or not _words(keyword) or start < 0:
        raise ToolError("Give a word or short phrase as keyword, and a start of 0 or more.")
    index = _index(context)
    chosen = _chosen(index, document) if document.strip() else index.documents
    pattern, needed = label_pattern(keyword), _terms(keyword)
    hits = (
        (each.title, page, sentence, found.start())
        for each in chosen
        if all(term in each.terms for term in needed)
        for page, sentence in _sentences(each)
        if (found := pattern.search(sentence))
    )
    lines, count = [], 0
    for count, (title, page, sentence, at) in enumerate(hits, 1):
        if count > start + _SHOWN:
            lines.append(f"For more, call again with start={start + _SHOWN}.")
            break
        if count > start:
            lines.append(f"{count}. {title} (page {page}): {_around(sentence, at, _SENTENCE)}")
    else:
        lines.append("No more.")
    shown, unread = repr(shorten(keyword, 80)), "" if document.strip() else _unread(index)
    if not count:
        where = chosen[0].title if document.strip() else "the folder"
        raise ToolError(f"No sentence in {where} holds {shown}; try another word.{unread}")
    if count <= start:
        raise ToolError(f"There are only {count} sentences with {shown}; use a lower start.")
    return "\n".join(lines) + unread
