"""Ordering a list of choices of which the first that matches wins. No I/O."""

from collections.abc import Collection, Mapping, Sequence

# For each choice, the samples that it matches, and whether it is right there.
Record = Mapping[int, Mapping[int, bool]]
_SELDOM = 1 / 3
_CLEARLY = 3  # more wrong answers than right ones


def worth(order: Sequence[int], record: Record) -> int:
    """Right less wrong. A sample that nothing matches counts as neither: it falls back."""
    first: dict[int, bool] = {}
    for choice in reversed(order):
        first |= record[choice]
    return sum(1 if right else -1 for right in first.values())


def _trust(outcomes: Collection[bool]) -> float:
    """The chance of being right, shaded so that one lucky sample proves little."""
    return (sum(outcomes) + 1) / (len(outcomes) + 2)


def _greedy(choices: list[int], record: Record) -> list[int]:
    """Each place goes to the choice that is most often right on the samples still unmatched."""
    order: list[int] = []
    matched: set[int] = set()

    def merit(choice: int) -> tuple[float, float]:
        left = [right for sample, right in record[choice].items() if sample not in matched]
        # A choice that has nothing left to show is judged by what it did on all samples.
        outcomes = left or list(record[choice].values())
        return sum(outcomes) / len(outcomes), _trust(record[choice].values())

    while rest := [choice for choice in choices if choice not in order]:
        order.append(max(rest, key=merit))
        matched.update(record[order[-1]])
    return order


def _placed(order: list[int], choice: int, record: Record, usual: int) -> list[int]:
    """With the choice where it does most good, and otherwise as near `usual` as can be."""
    places = sorted(range(len(order) + 1), key=lambda at: abs(at - usual))
    return max(
        ([*order[:at], choice, *order[at:]] for at in places), key=lambda o: worth(o, record)
    )


def rank(record: Record, kept: Sequence[int] = ()) -> list[int]:
    """The choices worth having, best first. Those in `kept` stay, in their order."""
    useful = [choice for choice in record if choice not in kept and any(record[choice].values())]
    order = _greedy(useful, record)
    if kept:  # the samples behind that order are not here to defend it, so a tie goes to it
        new, order = order, list(kept)
        for choice in new:
            order = _placed(order, choice, record, len(order))
    else:
        for choice in list(order):
            at = order.index(choice)
            order = _placed([*order[:at], *order[at + 1 :]], choice, record, at)
    for choice in reversed([choice for choice in order if choice not in kept]):
        without = [other for other in order if other != choice]
        # A choice that matches one sample came from it. A new row like that would have none.
        rivals = [other for other in order if other == choice or len(record[other]) > 1]
        gain = worth(rivals, record) - worth([o for o in rivals if o != choice], record)
        # A broad choice is left few samples to be judged by, but will be left many rows to answer.
        # So it goes only if it is clearly harmful there, or seldom right anywhere.
        is_poor = gain <= 0 and _trust(record[choice].values()) < _SELDOM
        if without and (is_poor or gain <= -_CLEARLY):
            order = without
    return order
