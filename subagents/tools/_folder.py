"""`search` and `lookup` over the run's folder.

Neither depends on an earlier call, because calls run in parallel and are replayed from the journal.
Each call lists the folder, and the index is built again only if the listing has changed.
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

from subagents._core.tool import InputError, ToolError, tool
from subagents._core.tool_context import ToolContext
from subagents._files.limits import Unreadable
from subagents._values.json import shorten
from subagents.tools._documents import clip, fold, parse_file, sentence_ends
from subagents.tools._fields import label_pattern

_MAX_FILES = 20_000
_MAX_CHARACTERS = 50_000_000
# About how many characters are shown of a passage and of a sentence.
_PASSAGE_CHARS = 600
_SENTENCE_CHARS = 300
# How many titles or sentences one result lists.
_SHOWN = 5
# Each word of a file's name counts as this many occurrences in its text.
_TITLE_WEIGHT = 3
# These are the customary constants of the BM25 ranking.
_K1, _B = 1.2, 0.75

# Parallel first calls wait for one index rather than each building its own.
_INDEXING = threading.Lock()
_ACCENTS = re.compile("[\u0300-\u036f]")
# A word, or a single Chinese or Japanese character, since those scripts have no spaces.
_WORD = re.compile(r"[\u2e80-\u9fff]|[^\W_\u2e80-\u9fff]+")
# The break before a paragraph, a list item, a heading or a table row.
_BLOCK = re.compile(r"\n\s*\n|\n(?=[ \t]*(?:[-*•|]|#+|\d+[.)])\s)")
# Stop words as `_terms` gives them, which is why "does" and "this" lack their last letter.
_STOP_WORDS = frozenset(
    re.findall(
        r"\w+",
        "a an and are as at be by did do doe for from how in is it of on or that the thi to "
        "was were what when where which who why with",
    )
)


@attrs.frozen
class _File:
    """A file in the folder's listing, which is the key of the cached index.

    `version` changes when the file does. `fault` says why the file cannot be read, if it cannot.
    """

    name: str
    version: tuple[int, int, int] | None = None
    fault: str = ""


@attrs.frozen
class _Document:
    """A file's pages, with the count of each of its terms and their total as `length`."""

    name: str
    title: str
    pages: tuple[str, ...]
    terms: Mapping[str, int]
    length: int


@attrs.frozen
class _Index:
    """A folder's documents, the same by normalised name, and why each other file was not read."""

    documents: tuple[_Document, ...]
    named: Mapping[str, list[_Document]]
    faults: Mapping[str, str]


def _words(text: str) -> list[str]:
    if not text.isascii():
        text = _ACCENTS.sub("", unicodedata.normalize("NFKD", text))
    return _WORD.findall(text.casefold())


def _terms(text: str) -> list[str]:
    """Return the words without a final s, which is the only stemming safe in any language."""
    return [word.removesuffix("s") if len(word) > 3 else word for word in _words(text)]


def _key(name: str) -> str:
    """Normalise a name, so that case, accents and punctuation do not matter."""
    return " ".join(_words(name)) or name


def _is_hidden(name: str) -> bool:
    return name.startswith((".", "~$")) or name.lower() in ("thumbs.db", "desktop.ini", "__macosx")


def _listed(root: Path, name: str, entry: os.DirEntry[str]) -> _File:
    """Describe one directory entry. A link may lead only to a visible file inside the folder."""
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
    """List the visible files under a folder, by name. Raises InputError if there are too many."""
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
def _build_index(root: Path, files: tuple[_File, ...]) -> _Index:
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
    # The remedy is kept only for a missing extra, which affects every PDF. The other remedies are
    # for people, and would only lengthen what the model reads.
    names = [
        f"{name} ({fault if 'pip install' in fault else fault.partition(';')[0]})"
        for name, fault in list(index.faults.items())[:3]
    ]
    more = f" and {len(index.faults) - 3} more" if len(index.faults) > 3 else ""
    return f"\nCould not read: {', '.join(names)}{more}" if names else ""


def _index(context: ToolContext) -> _Index:
    """Return the index of the run's `folder` input. Raises InputError if it cannot be searched."""
    given = context.inputs.get("folder")
    if not given or not isinstance(given, str | os.PathLike):
        raise InputError("There is nothing to search; give the run a path as the input 'folder'.")
    given = os.path.expanduser(given)
    if not os.path.isdir(given):
        raise InputError(f"There is no folder at {given}; check the input 'folder'.")
    root = Path(given).resolve()
    files = _listing(root)
    with _INDEXING:
        index = _build_index(root, files)
    if not index.documents:
        raise InputError(
            f"The folder {root} has nothing to read; add text, PDF or Office files.{_unread(index)}"
        )
    return index


def _named(index: _Index, name: str) -> list[_Document]:
    """Return the documents with this title or path. An exact match wins, so "C++" is not "C"."""
    alike = index.named.get(_key(name), [])
    name = name.strip().casefold()
    return [d for d in alike if name in (d.title.casefold(), d.name.casefold())] or alike


def _sentences(document: _Document) -> Iterator[tuple[int, str]]:
    """Yield each sentence of the document with its page number."""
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
    """Return the matching documents, best first by BM25, and the weight of each query term."""
    terms = set(_terms(query))
    total = len(index.documents)
    average = sum(document.length for document in index.documents) / total or 1
    scores: dict[int, float] = {}
    weights = {}
    for term in sorted(terms - _STOP_WORDS or terms):
        holders = [(n, d) for n, d in enumerate(index.documents) if term in d.terms]
        weights[term] = math.log(1 + (total - len(holders) + 0.5) / (len(holders) + 0.5))
        for n, document in holders:
            count, damping = document.terms[term], _K1 * (1 - _B + _B * document.length / average)
            scores[n] = scores.get(n, 0) + weights[term] * count / (count + damping)
    return [index.documents[n] for n in sorted(scores, key=lambda n: (-scores[n], n))], weights


def _passage(document: _Document, weights: Mapping[str, float]) -> tuple[int, str]:
    """Return the page number and text of the passage that best matches the weighted terms.

    It starts at the sentence that scores highest, or with no weights at the first sentence.
    """
    sentences = list(_sentences(document))
    if not sentences:
        return 1, "(empty)"
    if sum(len(sentence) + 1 for _, sentence in sentences) <= _PASSAGE_CHARS:
        # The whole document fits, so it is shown from its start.
        weights = {}
    held = [sorted(weights.keys() & _terms(sentence)) for _, sentence in sentences]
    best = max(range(len(held)), key=lambda n: sum(weights[term] for term in held[n]))
    page, text = sentences[best]
    rarest = max(held[best], key=weights.__getitem__, default="")
    at = max(0, text.casefold().find(rarest))
    for _, sentence in sentences[best + 1 :]:
        if len(text) + len(sentence) >= _PASSAGE_CHARS and len(text) > _PASSAGE_CHARS // 3:
            break
        text += " " + sentence
    return page, _around(text, at, _PASSAGE_CHARS)


def _similar(index: _Index, name: str) -> str:
    """Return a sentence for an error message that suggests titles to try."""
    titles = {document.title.casefold(): document.title for document in index.documents}
    close = difflib.get_close_matches(name[:100].casefold(), titles, _SHOWN)
    if close:
        return f" Similar titles: {'; '.join(titles[title] for title in close)}"
    return f" Some titles: {'; '.join(list(titles.values())[:_SHOWN])}"


# The docstring is shown to models. The result has the document's title, a page number, a passage
# and other matching titles. It raises ToolError if nothing matches, and InputError if the run's
# `folder` input cannot be searched.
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
    """Return the documents that a caller named. Raises ToolError if none is readable."""
    # The name is only ever compared with the listing, never opened, so it cannot lead outside.
    if found := _named(index, document):
        return found
    for name, fault in index.faults.items():
        if _key(document) in (_key(name), _key(PurePosixPath(name).stem)):
            raise ToolError(f"Cannot read {name}: {fault}.")
    raise ToolError(f"There is no document {shorten(document, 80)!r}.{_similar(index, document)}")


# The docstring is shown to models. The result has up to five sentences, after skipping `start` of
# them. It raises ToolError for a bad argument or if nothing matches, and InputError if the run's
# `folder` input cannot be searched.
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
            lines.append(
                f"{count}. {title} (page {page}): {_around(sentence, at, _SENTENCE_CHARS)}"
            )
    else:
        lines.append("No more.")
    shown, unread = repr(shorten(keyword, 80)), "" if document.strip() else _unread(index)
    if not count:
        where = chosen[0].title if document.strip() else "the folder"
        raise ToolError(f"No sentence in {where} holds {shown}; try another word.{unread}")
    if count <= start:
        raise ToolError(f"There are only {count} sentences with {shown}; use a lower start.")
    return "\n".join(lines) + unread
