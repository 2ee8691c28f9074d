"""Ordering a list of choices of which the first that matches wins. No I/O."""

from collections.abc import Collection, Mapping, Sequence

# For each choice, the samples that it matches, and whether it is right there.
Record = Mapping[int, Mapping[int, bool]]
# A choice that gains nothing is dropped if its chance of being right is below this.
_SELDOM = 1 / 3
# Any choice is dropped if it lowers the list's worth by this much.
_CLEARLY = 3


def worth(order: Sequence[int], record: Record) -> int:
    """Return the number of samples that this order gets right, less those that it gets wrong.

    A sample that nothing matches counts as neither, since it falls back.
    """
    first: dict[int, bool] = {}
    for choice in reversed(order):
        first |= record[choice]
    return sum(1 if right else -1 for right in first.values())


def _reliability(outcomes: Collection[bool]) -> float:
    """Estimate the chance of being right, smoothed so that one lucky sample proves little."""
    return (sum(outcomes) + 1) / (len(outcomes) + 2)


def _greedy(choices: list[int], record: Record) -> list[int]:
    """Each place goes to the choice that is most often right on the samples still unmatched."""
    order: list[int] = []
    matched: set[int] = set()

    def merit(choice: int) -> tuple[float, float]:
        left = [right for sample, right in record[choice].items() if sample not in matched]
        # A choice that matches no remaining sample is judged by how it did on all samples.
        outcomes = left or list(record[choice].values())
        return sum(outcomes) / len(outcomes), _reliability(record[choice].values())

    while rest := [choice for choice in choices if choice not in order]:
        order.append(max(rest, key=merit))
        matched.update(record[order[-1]])
    return order


def _placed(order: list[int], choice: int, record: Record, usual: int) -> list[int]:
    """Insert the choice where it does most good. A tie goes to the place nearest to `usual`."""
    places = sorted(range(len(order) + 1), key=lambda at: abs(at - usual))
    return max(
        ([*order[:at], choice, *order[at:]] for at in places), key=lambda o: worth(o, record)
    )


def rank(record: Record, kept: Sequence[int] = ()) -> list[int]:
    """The choices worth having, best first. Those in `kept` stay, in their order."""
    useful = [choice for choice in record if choice not in kept and any(record[choice].values())]
    order = _greedy(useful, record)
    # The samples behind the earlier order are not available, so new choices go last in a tie.
    if kept:
        new, order = order, list(kept)
        for choice in new:
            order = _placed(order, choice, record, len(order))
    else:
        for choice in list(order):
            at = order.index(choice)
            order = _placed([*order[:at], *order[at + 1 :]], choice, record, at)
    for choice in reversed([choice for choice in order if choice not in kept]):
        without = [other for other in order if other != choice]
        # A choice that matches only one sample was learned from that sample. A new row would have
        # no such choice of its own, so they are left out of the comparison.
        rivals = [other for other in order if other == choice or len(record[other]) > 1]
        gain = worth(rivals, record) - worth([o for o in rivals if o != choice], record)
        # A broad choice late in the list is judged on few samples, but will answer many new rows.
        # So it is dropped only if it is clearly harmful there, or seldom right anywhere.
        is_poor = gain <= 0 and _reliability(record[choice].values()) < _SELDOM
        if without and (is_poor or gain <= -_CLEARLY):
            order = without
    return order
