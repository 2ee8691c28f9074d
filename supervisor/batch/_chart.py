"""An evaluation's figures as text, and as one web page with no scripts. No I/O."""

from collections.abc import Callable, Sequence
from html import escape

import attrs

from supervisor.batch._estimates import Estimate
from supervisor.batch._evaluate import Standing


@attrs.frozen
class Measure:
    """One figure of a `Standing`, and how it is shown.

    Attributes:
        field: The attribute of `Standing` that holds it.
        title: Its heading.
        written: Formats a value.
        most: The end of its scale in the chart, if that is fixed.
    """

    field: str
    title: str
    written: Callable[[float], str]
    most: float | None = None

    def of(self, standing: Standing) -> Estimate | None:
        estimate: Estimate | None = getattr(standing, self.field)
        return estimate

    def text(self, standing: Standing) -> str:
        """Return the figure with its interval, or the reason why there is no figure."""
        if (estimate := self.of(standing)) is None:
            return "none completed" if standing.cost_per_attempt else "price unknown"
        value = self.written(estimate.value)
        if estimate.low is None or estimate.high is None:
            return value
        low, high = self.written(estimate.low), self.written(estimate.high)
        return value if low == high else f"{value} ({low} to {high})"


def _dollars(cost: float) -> str:
    return f"${cost:,.{2 if cost >= 1 else 4 if cost >= 0.01 else 6}f}" if cost else "$0"


MEASURES = (
    Measure("completion", "Completion", "{:.1%}".format, 1),
    Measure("accuracy", "Accuracy", "{:.1%}".format, 1),
    Measure("tokens", "Tokens per attempt", "{:,.0f}".format),
    Measure("seconds", "Seconds per attempt", "{:,.2f}".format),
    Measure("cost_per_attempt", "Cost per attempt", _dollars),
    Measure("cost_per_completed", "Cost per completed task", _dollars),
)
_STYLE = """
:root { color-scheme: light dark; font: 15px/1.4 system-ui, sans-serif }
body { max-width: 64rem; margin: 2rem auto; padding: 0 1rem; overflow-wrap: anywhere }
main { display: grid; gap: 1rem 3rem;
  grid-template-columns: repeat(auto-fit, minmax(min(24rem, 100%), 1fr)) }
h1 { font-size: 1.4rem } h2 { font-size: 1rem; margin-bottom: 0 }
section p { display: flex; justify-content: space-between; gap: 1rem; margin: .6rem 0 .15rem }
section p span + span { flex: none; font-variant-numeric: tabular-nums }
svg { display: block; width: 100%; height: 16px; background: #8882; overflow: visible }
line { stroke: currentColor; stroke-width: 1.5 }
"""
_COLOURS = ("#56b4e9", "#e69f00", "#009e73", "#cc79a7", "#d55e00", "#0072b2")


def _bar(estimate: Estimate | None, scale: float, colour: str) -> str:
    """Draw an estimate as an SVG bar with error bars. `scale` is the value of the full width."""
    shapes = ""
    if estimate is not None:
        shapes = f'<rect width="{estimate.value / scale:.2%}" height="16" fill="{colour}"/>'
        if estimate.low is not None and estimate.high is not None and estimate.low < estimate.high:
            low, high = f"{estimate.low / scale:.2%}", f"{estimate.high / scale:.2%}"
            shapes += f'<line x1="{low}" x2="{high}" y1="8" y2="8"/>'
            shapes += "".join(f'<line x1="{x}" x2="{x}" y1="3" y2="13"/>' for x in (low, high))
    return f'<svg aria-hidden="true">{shapes}</svg>'


def _panel(measure: Measure, standings: Sequence[Standing]) -> str:
    # The two costs share a scale, so that what failures add can be seen.
    alike = [other for other in MEASURES if other.written is measure.written]
    estimates = [other.of(standing) for other in alike for standing in standings]
    scale = measure.most or max((e.high or e.value for e in estimates if e), default=0) or 1
    rows = "".join(
        f"<p><span>{escape(standing.agent)}</span><span>{measure.text(standing)}</span></p>"
        + _bar(measure.of(standing), scale, _COLOURS[at % len(_COLOURS)])
        for at, standing in enumerate(standings)
    )
    return f"<section><h2>{measure.title}</h2>{rows}</section>\n"


def chart(standings: Sequence[Standing], task: str, caption: str) -> str:
    """Return an HTML page with a panel for each measure, and in it a bar for each agent."""
    return (
        '<!doctype html>\n<html lang="en"><meta charset="utf-8">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        '<meta http-equiv="Content-Security-Policy" '
        "content=\"default-src 'none'; style-src 'unsafe-inline'\">\n"
        f"<title>Evaluation</title><style>{_STYLE}</style>\n"
        f"<h1>{escape(task)}</h1><p>{escape(caption)}</p>\n"
        f"<main>\n{''.join(_panel(measure, standings) for measure in MEASURES)}</main></html>\n"
    )
