"""Reads the grammars that a local model is held to, so that tests can ask what they allow."""

import json
import re

_PIECE = re.compile(r'("(?:[^"\\]|\\.)*")|/((?:[^/\\]|\\.)+)/|(T\d+)|([|?*+])')


def allows(grammar, text):
    """Whether the grammar, which has terminals alone, matches the whole text."""
    rules = dict(line.split(": ", 1) for line in grammar.splitlines())
    known = {}

    def ends_of_rule(name, start):
        if (name, start) not in known:
            ends, reached = set(), {start}
            pieces = [*_PIECE.findall(rules[name]), ("", "", "", "|")]
            for piece, following in zip(pieces, [*pieces[1:], pieces[-1]], strict=True):
                if piece[3] == "|":
                    ends, reached = ends | reached, {start}
                elif not piece[3]:
                    reached = repeat(piece, following[3], reached)
            known[name, start] = ends
        return known[name, start]

    def repeat(piece, times, starts):
        found = fresh = {end for start in starts for end in ends_of_piece(piece, start)}
        while fresh and times in ("*", "+"):
            fresh = {end for start in fresh for end in ends_of_piece(piece, start)} - found
            found = found | fresh
        return found | starts if times in ("*", "?") else found

    def ends_of_piece(piece, start):
        literal, pattern, name, _ = piece
        if name:
            return ends_of_rule(name, start)
        match = re.compile(pattern or re.escape(json.loads(literal))).fullmatch
        return {end for end in range(start, len(text) + 1) if match(text, start, end)}

    return len(text) in ends_of_rule("start", 0)


def writes(lines, code):
    """Whether a model that is held to these grammars can write this plan."""
    so_far = lines.opening
    # The comments that open a plan are written under one grammar.
    for line in re.findall(r"(?:#.*\n)+|.+\n?", f"{code}\n```"):
        grammar = lines.next_line(so_far)
        if grammar is None or not allows(grammar, line):
            return False
        so_far += line
    return lines.next_line(so_far) is None
