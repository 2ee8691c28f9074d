"""Finding a label in text, and the value that follows it.

A label such as "Total" may occur many times. For each occurrence, `_find_value` finds the span of
its value and grades how much it looks like a field of a form, as a `_Fit`. `best` then takes the
best grade, and the earliest of equals. When an amount is wanted, `_ranked_amount` ranks them.

Every search around an occurrence is bounded, since a whole file may be one line.
"""

import enum
import itertools
import math
import re
from collections.abc import Iterator

import attrs

from subagents._values.amounts import quoted
from subagents._values.figures import Amount, Unclear, find_figures
from subagents.tools._documents import clip, fold, sentence_ends, tidy

# The most characters in a value.
_MAX_VALUE_CHARS = 600
# The most characters in a label, and the farthest back that the start of a line is looked for.
LINE = 200
_MAX_OCCURRENCES = 1000

# Horizontal white space, which is any but a line end.
_H = r"[^\S\n]"
# This maps each quotation mark to a pattern that matches any style of it.
_ANY_QUOTE_STYLE = {mark: f"[{marks}]" for marks in ("'‘’ʼ`´", '"“”„«»') for mark in marks}
_DASHES = "-‐‑–—"
# The number of a heading or a list item, such as "Section 4", "2.1" or "(a)".
_NUMBERING = (
    r"(?:(?i:section|article) [\dIVX.]+|\d+(?:\.\d+)+\.?|\(?(?:\d{1,2}|[a-zA-Z]|[IVX]+)[.)])"
)
# What may precede a label that starts a line: indentation, bullets, Markdown and a number.
_LEAD = re.compile(rf"[\s#>*_•·▪|\"“-]*(?:(?P<number>{_NUMBERING})[\s*_\"“–—-]*)?")
# The text just before a label that starts a cell of a table.
_CELL_EDGE = re.compile(r"(?:[\t|]|\s\s)[\s*_]*\Z")
_CELL_GAP = re.compile(r"(?:\t|  )\s*")
# A row of dots or dashes that leads from a label to its value.
_LEADERS = r"(?:(?:\. ?){2,}+|…+|_{2,}+|-{3,}+|·{2,}+)"
# What lies between a label and its value. It is a `colon`, which may follow a short `aside` such as
# "(USD)", or a `rule` of leaders, a bar or a dash, or a full `stop`. Any `gap` comes after it.
_SEPARATOR = re.compile(
    rf"[*_\"”]{{0,3}}+(?:\.?{_H}*+(?P<aside>\([^()\n]{{1,8}}\){_H}*+)?(?P<colon>[:：=](?:-(?=\s))?)(?:\*+|_+(?=\s))?"
    rf"|{_H}*+(?P<rule>{_LEADERS}:?|\||[-–—]++(?=\s|[^\W\d]))|(?P<stop>\.)\**(?=\s|\Z)|,)?"
    rf"(?P<gap>(?:{_H}|\||{_LEADERS})*+)"
)
# A colon that is not part of a time or a URL.
_COLON = r"(?:(?<!\d):|:(?!\d)|：)(?!//)"
_WORD = r"[\w'’/#&().-]{1,30}"
# A field's name, of up to five words, and its colon.
FIELD = rf"(?=[^\W\d_]){_WORD}(?:[ \u00a0]{_WORD}){{0,4}}\**{_H}{{0,20}}{_COLON}"
# Another field on the same line, which ends the value before it.
_NEXT_FIELD = re.compile(rf"(?:[\t|;]|{_H}{{2}}){_H}?\**{FIELD}")
# These two match the start of a line that begins a field, and of one that begins a list item, a
# heading or a table row.
_OPENS_FIELD = re.compile(rf"[\s*•>|-]*{FIELD}")
_OPENS_ITEM = re.compile(rf"\s*(?:[-*•]\s|#+\s|\||{_NUMBERING}\s+[A-Z])")
# The rest of a field's name, up to a colon, the edge of a cell or leaders.
_FIELD_NAME = re.compile(rf"[^\n.,:]{{1,50}}?(?:{_COLON}|[\t|]|{_LEADERS})")
_LINE_ENDS = re.compile(r"\n+")
# A line that only underlines a heading or divides a table.
_UNDERLINE = re.compile(r"\s*[-=_*|:+][-=_*|:+\s]{2,}")
# An ending that shows that a line continues: a word such as "the", a comma or a hyphen.
_UNFINISHED = re.compile(
    r"(?i)(?:\b(?:the|an|of|to|in|by|and|or|with|for|from|under|on|at|as|be|is)|(?-i:\ba)|,|\w-)\Z"
)
# The rest of a line that ends in a small number, as an entry in a table of contents does.
_PAGE_NUMBER = re.compile(rf"[^\n:]{{0,80}}?(?P<leaders>\.\s?\.|…|\s){_H}?\d{{1,3}}{_H}*(?:\n|\Z)")
_SCALE_WORD = re.compile(r"(?i)(?:thousand|[a-z]+illion|lakh|crore)s?\b")
# A unit of time, which shows that the number before it is not an amount.
_PERIOD = re.compile(r"(?i)\)?\s(?:(?:business|calendar)\s)?(?:hour|day|week|month|year)s?\b")
_CONTENTS = re.compile(r"(?m)(?:[Cc]ontents|CONTENTS|Index|INDEX)[^\n\w]*+$")


class _Fit(enum.IntEnum):
    """How much an occurrence looks like a field, best first."""

    FIELD = enum.auto()  # "Total: 5"
    # The label is alone on its line, or comes before a number or a full stop.
    HEADING = enum.auto()
    END_OF_FIELD = enum.auto()  # "Net total: 5"
    START_OF_LINE = enum.auto()  # "Total with tax 5"
    LIKE_CONTENTS = enum.auto()  # "Total ..... 5"
    PROSE = enum.auto()


@attrs.frozen
class _Hit:
    """An occurrence of a label at `at`, and the span of its value."""

    at: int
    start: int
    end: int
    fit: _Fit


def label_pattern(label: str) -> re.Pattern[str]:
    """Return a pattern that matches the label as whole words, however it was typeset.

    It ignores case, spacing, the style of dashes and quotes, and hyphenation at a line end.
    """
    label = tidy(label).strip()
    pattern = ""
    for piece in re.findall(rf"(?<=\w)[{_DASHES}\s]+(?=\w)|\s+|.", label):
        if piece.isspace() or piece[0] in _DASHES:
            pattern += rf"(?:\s*+[{_DASHES}]\s*+|\s++)"
        else:
            pattern += _ANY_QUOTE_STYLE.get(piece, re.escape(piece))
            pattern += rf"(?:[-‐]{_H}*+\n\s*+(?=\w))??" * piece.isalpha()
    # Chinese and Japanese, from U+2E80 up, put no spaces between words.
    edges = [mark.isalnum() and mark < "\u2e80" for mark in (label[:1], label[-1:])]
    pattern += "[⁰¹²³⁴-⁹]*+"  # A note's mark may follow the label.
    return re.compile(r"(?<![^\W_])" * edges[0] + pattern + r"(?![^\W_])" * edges[1], re.I)


def _line_start(text: str, at: int) -> int:
    return max(text.rfind("\n", max(0, at - LINE), at) + 1, at - LINE, 0)


def _line_end(text: str, at: int) -> int:
    end = text.find("\n", at, at + _MAX_VALUE_CHARS)
    return min(len(text), at + _MAX_VALUE_CHARS) if end < 0 else end


def _lines_after(text: str, end: int) -> Iterator[tuple[int, str]]:
    """Yield the position and text of the next few lines, skipping blanks and underlines."""
    stop = end + 2 * _MAX_VALUE_CHARS
    while gap := _LINE_ENDS.match(text, end, stop):
        start, end = gap.end(), _line_end(text, gap.end())
        if text[start:end].strip() and not _UNDERLINE.fullmatch(text, start, end):
            yield start, text[start:end]


def _wraps(line: str, following: str, is_field: bool, spaced: bool) -> bool:
    """Whether the text of `line` continues on `following`, having run out of room.

    `is_field` says that the line holds a field's value, which wraps less often than prose does.
    `spaced` says that there is a blank line between the two.
    """
    line, following = line.strip(), following.strip()
    if not line or not following or "\t" in line or line.endswith("|"):
        return False
    if _OPENS_ITEM.match(following) or (following[0].isupper() and _OPENS_FIELD.match(following)):
        return False
    if _UNFINISHED.search(line[-12:]) or (line[-1].isdigit() and _SCALE_WORD.match(following)):
        return True
    if following[0].islower():
        return not is_field or (len(line) >= 50 and not _OPENS_FIELD.match(following))
    return not is_field and not spaced and len(line) >= 40 and line[-1] not in ".!?:"


def _value_end(text: str, start: int, is_field: bool) -> int:
    """Return where the value that begins at `start` ends.

    It runs over wrapped lines, up to the next field. Prose and long values end with the sentence.
    """
    end = _line_end(text, start)
    line = text[_line_start(text, start) : end]
    for at, following in _lines_after(text, end):
        if end - start > _MAX_VALUE_CHARS or not _wraps(
            line, following, is_field, "\n\n" in text[end:at]
        ):
            break
        line, end = following, at + len(following)
    if field := _NEXT_FIELD.search(text, start, end):
        end = field.start()
    if is_field and end - start <= LINE:
        return end
    return next(sentence_ends(text, start, end), end)


def _value_below(text: str, at: int, end: int, numbered: bool) -> int | None:
    """Return where the value of a label that is alone on its line begins, or None."""
    below = list(itertools.islice(_lines_after(text, end), 16))
    # A PDF may hold a column of labels and then the column of their values.
    above = text[max(0, at - LINE) : _line_start(text, at)].splitlines()[::-1]
    before, after = (
        len(list(itertools.takewhile(lambda line: line.rstrip().endswith(":"), lines)))
        for lines in (above, [line for _, line in below])
    )
    values = below[after : 2 * after + before + 1]
    if len(values) > before + after and all(re.fullmatch(r"[^:]*\d[^:]*", v) for _, v in values):
        below = values[before:]
    if not below or _OPENS_FIELD.match(below[0][1]):
        return None
    start, line = below[0]
    lead = _LEAD.match(line)
    # This is the next heading, as in a table of contents without page numbers.
    if numbered and lead and lead["number"] and len(line) < 60 and "." not in line[lead.end() :]:
        return None
    # The heading of a table's last column stands over the last cell of the next row.
    heading = text[_line_start(text, at) : at]
    if heading.strip() and _CELL_EDGE.search(heading):
        return start + max((gap.end() for gap in _CELL_GAP.finditer(line.rstrip())), default=0)
    return start + len(line) - len(line.lstrip())


def _is_under_contents(text: str, at: int) -> bool:
    """Whether this position is inside a table of contents."""
    headings = list(_CONTENTS.finditer(text, max(0, at - 6000), at))
    if not headings:
        return False
    # Some filings print the heading on every page, so the lines must look like entries too.
    lines = [line.strip() for line in text[headings[-1].end() : _line_end(text, at)].split("\n")]
    return 2 * sum(line[-1:].isdigit() for line in lines) >= sum(map(bool, lines))


def _find_value(text: str, label: re.Match[str]) -> _Hit | None:
    """Find and grade the value of one occurrence of a label.

    Returns None if it has no value, or is an entry in a table of contents.
    """
    at, line_start = label.start(), _line_start(text, label.start())
    separator = _SEPARATOR.match(text, label.end(), label.end() + _MAX_VALUE_CHARS)
    # Every part of the pattern is optional, so it always matches.
    assert separator is not None
    start, line_end = separator.end(), _line_end(text, separator.end())
    lead = _LEAD.fullmatch(text, line_start, at)
    # A label that starts a line or a cell may be a field's whole name, unless the line only
    # continues the one above.
    opens = bool(lead or (_CELL_EDGE.search(text, line_start, at) and not text[at].islower()))
    if lead and line_start and text[at].islower():
        above = text[_line_start(text, line_start - 1) : line_start]
        opens = not _wraps(above, text[at:line_end], bool(_OPENS_FIELD.match(above)), False)
    alone = start == line_end
    ruled = separator["rule"] or re.search(r"\t|\s\s", separator["gap"])

    if separator["colon"]:
        fit = _Fit.FIELD if opens and not separator["aside"] else _Fit.END_OF_FIELD
    elif not opens:
        fit = _Fit.PROSE
        if separator.start("stop") in sentence_ends(text, label.end(), start + 2):
            return None
    elif alone or separator["stop"]:
        fit = _Fit.HEADING
    elif ruled:
        fit = _Fit.FIELD
    else:
        numeric = re.match(r"(?:[A-Z]{2,3} ?)?[^\w\s]{0,2} ?\d", text[start : start + 8])
        fit = _Fit.HEADING if numeric else _Fit.START_OF_LINE

    if entry := _PAGE_NUMBER.match(text, label.end()):
        if _is_under_contents(text, at):
            return None
        if ".." in entry[0].replace(" ", "") or "…" in entry[0] or (lead and lead["number"]):
            fit = max(fit, _Fit.LIKE_CONTENTS)

    is_field = fit is not _Fit.PROSE and not separator["stop"]
    if alone:
        following = next(_lines_after(text, line_end), (0, ""))
        if fit is _Fit.PROSE:
            runs_on = _wraps(text[line_start:line_end], following[1], False, False)
            below = following[0] if runs_on else None
        else:
            below = _value_below(text, at, line_end, bool(lead and lead["number"]))
        if below is None:
            return None
        start, is_field = below, bool(separator["colon"])
    elif separator["gap"] and _NEXT_FIELD.match(text, start - 2) and separator["colon"]:
        # The field was left blank, and what follows is the next field.
        return None
    elif fit is _Fit.START_OF_LINE and text[start].islower():
        is_field = False
    end = _value_end(text, start, is_field)
    return _Hit(at, start, end, fit) if re.search(r"[^\W_]", text[start:end]) else None


def looks_priced(figure: Amount | Unclear) -> bool:
    """Whether a figure has a currency mark, or anything else beyond bare digits."""
    return figure.is_money or not figure.text.isdecimal()


def _ranked_amount(text: str, hit: _Hit) -> tuple[tuple[float, ...], str] | None:
    """Return the rank and the text of the amount in a hit's value, or None if it has none.

    Among the occurrences of a label, the lowest rank is best.
    """
    value = text[hit.start : hit.end].strip()
    figures = [f for f in find_figures(value) if f.is_money or not _PERIOD.match(value, f.end)]
    if not figures:
        return None
    first = figures[0]
    words_before = re.findall(r"[^\W\d]+", value[: first.start])
    # A value is like a table row if it is one line, with few words before its first figure and none
    # after it.
    is_row = "\n" not in value and not re.search(r"[^\W\d]{3}", value[first.end :])
    is_row = is_row and not text.startswith(".", hit.end) and len(words_before) <= 6
    is_below = not text[_line_start(text, hit.start) : hit.start].strip()
    if is_below and is_row and words_before and hit.fit is not _Fit.PROSE:
        # The row below has a label of its own, so the amount belongs to that.
        return None
    if hit.fit is _Fit.PROSE:
        lead = text[_line_start(text, hit.at) : hit.at]
        is_row = is_row and len(lead.split()) <= 4 and not any(map(str.islower, words_before))
    direct = not words_before and hit.fit is not _Fit.PROSE
    money = [figure for figure in figures if figure.is_money]
    if money and not (direct and looks_priced(first) and not is_row):
        chosen = money[0]
    elif direct or is_row:
        chosen = next(filter(looks_priced, figures), first) if is_row else first
    else:
        return None
    # A row of several bare numbers is more likely a breakdown than the amount itself.
    may_be_two = isinstance(chosen, Unclear) and " " in chosen.text
    columns = is_row and not money and (len(figures) > 1 or may_be_two)
    fit, size = hit.fit, 0.0
    # "VAT 5" and "20% band: 5" begin like an amount, but are the rest of the field's name.
    name_continues = (
        fit is _Fit.HEADING and not is_below and re.search(r"\w{3}|%", value[: first.start])
    )
    if is_row and (name_continues or fit in (_Fit.END_OF_FIELD, _Fit.START_OF_LINE, _Fit.PROSE)):
        # Of several fields that share the label's words, the largest is likeliest to be the total.
        # An unclear amount might be the largest, so it ranks first, and whatever reads it will
        # refuse it.
        fit = _Fit.END_OF_FIELD
        size = abs(float(chosen.value)) if isinstance(chosen, Amount) else math.inf
    rank = (not looks_priced(chosen), columns, fit, not chosen.is_money, -size)
    offset = text.index(value[:1], hit.start)
    placed = attrs.evolve(chosen, start=chosen.start + offset, end=chosen.end + offset)
    return rank, fold(quoted(text, placed))


def _is_entry(text: str, hit: _Hit, occurrences: int) -> bool:
    """Whether a line such as "Fees ..... 3" is from a table of contents that has no heading.

    It is if it is numbered like a section, or if the label comes again as that section's title.
    """
    lead = _LEAD.match(text, _line_start(text, hit.at))
    return hit.fit is _Fit.LIKE_CONTENTS and (occurrences > 1 or bool(lead and lead["number"]))


def _in_a_form(text: str, hit: _Hit, value: str) -> bool:
    """Whether the label is part of a field's name, and the value comes straight after that name."""
    name = _FIELD_NAME.match(text, hit.at)
    return name is not None and value.partition(" (")[0][:20] in fold(
        text[name.end() : name.end() + 60]
    )


def best(text: str, label: str, amount: bool, prose: bool = True) -> tuple[_Hit, str] | None:
    """Return the occurrence of the label that is most like a field, and its value, or None.

    With `amount`, the value is the amount after the label, and occurrences without one are skipped.
    Without `prose`, only occurrences inside a field's name count.
    """
    ranked: list[tuple[tuple[float, ...], _Hit, str]] = []
    occurrences = list(itertools.islice(label_pattern(label).finditer(text), _MAX_OCCURRENCES))
    for found in occurrences:
        # A possessive, such as "Buyer's", is not the label "Buyer".
        if re.match(r"['’]s\b", text[found.end() : found.end() + 3]):
            continue
        if (hit := _find_value(text, found)) is None:
            continue
        if not amount:
            value = clip(fold(text[hit.start : hit.end]), _MAX_VALUE_CHARS).rstrip(" |")
            ranked.append(((hit.fit,), hit, re.sub(r"\*\*(.+?)\*\*", r"\1", value).strip("* ")))
        elif priced := _ranked_amount(text, hit):
            if priced[1].isdecimal() and _is_entry(text, hit, len(occurrences)):
                continue
            ranked.append((priced[0], hit, priced[1]))
    ranked = [entry for entry in ranked if prose or _in_a_form(text, *entry[1:])]
    return min(ranked, key=lambda entry: entry[0])[1:] if ranked else None
