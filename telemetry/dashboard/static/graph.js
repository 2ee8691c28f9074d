// A plan as a graph: each step stands to the right of all that it needs.

import { h } from "./dom.js";
import { counted, mark } from "./format.js";

const [WIDTH, HEIGHT, ACROSS, DOWN] = [158, 48, 26, 10];
const STEPS_DRAWN = 100;

function place(steps) {
  const places = new Map();
  const filled = [];
  for (const { id, needs } of steps) { // a valid plan lists a step after those that it needs
    const column = Math.max(-1, ...needs.map((need) => places.get(need).column)) + 1;
    const row = filled[column] ?? 0;
    filled[column] = row + 1;
    places.set(id, { column, x: column * (WIDTH + ACROSS), y: row * (HEIGHT + DOWN) });
  }
  return places;
}

function edge(from, to) {
  const [x1, y1, x2, y2] = [from.x + WIDTH, from.y + HEIGHT / 2, to.x - 1, to.y + HEIGHT / 2];
  // One that passes other columns keeps to the gap between rows, and so never hides behind a step.
  const gap = from.y + HEIGHT + DOWN / 2;
  const bend = (xa, ya, xb, yb) => `C${(xa + xb) / 2} ${ya} ${(xa + xb) / 2} ${yb} ${xb} ${yb}`;
  const way = to.column - from.column === 1
    ? bend(x1, y1, x2 - 4, y2)
    : `${bend(x1, y1, x1 + ACROSS, gap)}H${x2 - ACROSS}${bend(x2 - ACROSS, gap, x2 - 4, y2)}`;
  return h("path", { d: `M${x1} ${y1}${way}H${x2}m-4 -4l4 4l-4 4` });
}

export function graph(allSteps, { spans, selected, select }) {
  const steps = allSteps.slice(0, STEPS_DRAWN);
  const places = place(steps);
  const width = Math.max(...[...places.values()].map(({ x }) => x)) + WIDTH;
  const height = Math.max(...[...places.values()].map(({ y }) => y)) + HEIGHT + DOWN;
  const box = ({ id }) => {
    const [{ label, state }, { x, y }] = [spans.get(id), places.get(id)];
    const [name, tool] = label.split(" ");
    return h("button.step",
      {
        "data-key": id, "data-state": state, "aria-pressed": String(id === selected), title: label,
        style: `left:${x}px;top:${y}px;width:${WIDTH}px;height:${HEIGHT}px`, onclick: () => select(id),
      },
      mark(state), h("span", h("b", tool), h("small", `${name} · ${state}`)));
  };
  const edges = steps.map(({ id, needs }) => needs.map((need) => edge(places.get(need), places.get(id))));
  return [
    h("div.graph", h("div", { style: `width:${width}px;height:${height}px` },
      h("svg", { width, height, "aria-hidden": "true" }, edges), steps.map(box))),
    allSteps.length > steps.length && h("p.dim", `${counted(allSteps.length - steps.length, "more step")} in the timeline.`),
  ];
}
