"""The chart: a panel of bars for each headline figure, on linear scales that start at zero."""

from html import escape

from benchmarks.peers.figures import amount, label
from benchmarks.peers.frameworks import FRAMEWORKS, PEERS
from benchmarks.peers.workloads import WORKLOADS

PANELS = [
    ("steps-20", "cpu"),
    ("steps-200", "cpu"),
    ("supervisor", "cpu"),
    ("import", "wall"),
    ("runs-1000", "wall"),
    ("runs-1000", "memory"),
]
MARGIN, WIDTH, NAMES, BARS, ROW = 20, 420, 116, 200, 22
HEIGHT = ROW * (len(PEERS) + 3)
# It has a background of its own, so it is readable on a page whose theme is not the system's.
STYLE = """
svg { --paper: #ffffff; --ink: #1f2328; --peer: #8c959f; --ours: #0969da }
@media (prefers-color-scheme: dark) {
  svg { --paper: #0d1117; --ink: #e6edf3; --peer: #6e7681; --ours: #4493f8 }
}
text { font: 13px system-ui, sans-serif; fill: var(--ink) }
rect { fill: var(--peer) }
.paper { fill: var(--paper) }
.ours rect { fill: var(--ours) }
.ours text, .title { font-weight: 600 }
"""


def _panel(workload, key, row):
    yield f'<text class="title" y="14">{escape(workload.title)}: {label(key, workload)}</text>'
    values = {name: figures[key] for name, figures in row.items() if figures}
    ranked = sorted(row, key=lambda name: values.get(name, float("inf")))
    for place, name in enumerate(ranked, 1):
        length = BARS * values.get(name, 0) / (max(values.values()) or 1)
        kind = "ours" if name == "ours" else "peer"
        yield (
            f'<g class="{kind}" transform="translate({NAMES} {place * ROW + 4})">'
            f'<text x="-8" y="12" text-anchor="end">{FRAMEWORKS[name].title}</text>'
            f'<rect width="{length:.1f}" height="15"/>'
            f'<text x="{length + 6:.1f}" y="12">{amount(row[name], key, workload)}</text></g>'
        )


def svg(results):
    panels = [(name, key) for name, key in PANELS if name in results]
    width, height = 2 * (MARGIN + WIDTH), 2 * MARGIN + HEIGHT * ((len(panels) + 1) // 2)
    caption = "Each framework's own overhead, with a scripted model. Shorter is better."
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}"'
        f' viewBox="0 0 {width} {height}" role="img">',
        f"<title>{caption}</title><style>{STYLE}</style>",
        '<rect class="paper" width="100%" height="100%" rx="6"/>',
    ]
    for place, (name, key) in enumerate(panels):
        x, y = MARGIN + place % 2 * WIDTH, MARGIN + place // 2 * HEIGHT
        current = {who: row for who, row in results[name].items() if not FRAMEWORKS[who].revision}
        panel = _panel(WORKLOADS[name], key, current)
        lines += [f'<g transform="translate({x} {y})">', *panel, "</g>"]
    lines += [f'<text x="{MARGIN}" y="{height - MARGIN + 4}">{caption}</text>', "</svg>\n"]
    return "\n".join(lines)
