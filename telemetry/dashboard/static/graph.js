// This module draws a plan as a graph, with each step to the right of the steps that it needs.

import { h } from "./dom.js";
import { counted, mark } from "./format.js";

const [STEP_WIDTH, STEP_HEIGHT, COLUMN_GAP, ROW_GAP] = [158, 48, 26, 10];
const MAX_STEPS = 100;

function positionSteps(steps) {
  const positions = new Map();
  const rowsInColumn = [];
  // A valid plan lists each step after the steps that it needs, so one pass is enough.
  for (const { id, needs } of steps) {
    const column = Math.max(-1, ...needs.map((need) => positions.get(need).column)) + 1;
    const row = rowsInColumn[column] ?? 0;
    rowsInColumn[column] = row + 1;
    positions.set(id, {
      column,
      x: column * (STEP_WIDTH + COLUMN_GAP),
      y: row * (STEP_HEIGHT + ROW_GAP),
    });
  }
  return positions;
}

function edge(from, to) {
  const [x1, y1, x2, y2] = [
    from.x + STEP_WIDTH,
    from.y + STEP_HEIGHT / 2,
    to.x - 1,
    to.y + STEP_HEIGHT / 2,
  ];
  // An edge that crosses other columns runs between the rows, so that no step hides it.
  const gapY = from.y + STEP_HEIGHT + ROW_GAP / 2;
  const curve = (xa, ya, xb, yb) => `C${(xa + xb) / 2} ${ya} ${(xa + xb) / 2} ${yb} ${xb} ${yb}`;
  const route =
    to.column - from.column === 1
      ? curve(x1, y1, x2 - 4, y2)
      : `${curve(x1, y1, x1 + COLUMN_GAP, gapY)}H${x2 - COLUMN_GAP}${curve(x2 - COLUMN_GAP, gapY, x2 - 4, y2)}`;
  return h("path", { d: `M${x1} ${y1}${route}H${x2}m-4 -4l4 4l-4 4` });
}

export function graph(allSteps, { spans, selected, select }) {
  const steps = allSteps.slice(0, MAX_STEPS);
  const positions = positionSteps(steps);
  const width = Math.max(...[...positions.values()].map(({ x }) => x)) + STEP_WIDTH;
  const height = Math.max(...[...positions.values()].map(({ y }) => y)) + STEP_HEIGHT + ROW_GAP;
  const box = ({ id }) => {
    const [{ label, state }, { x, y }] = [spans.get(id), positions.get(id)];
    const [name, tool] = label.split(" ");
    return h(
      "button.step",
      {
        "data-key": id,
        "data-state": state,
        "aria-pressed": String(id === selected),
        title: label,
        style: `left:${x}px;top:${y}px;width:${STEP_WIDTH}px;height:${STEP_HEIGHT}px`,
        onclick: () => select(id),
      },
      mark(state),
      h("span", h("b", tool), h("small", `${name} · ${state}`)),
    );
  };
  const edges = steps.map(({ id, needs }) =>
    needs.map((need) => edge(positions.get(need), positions.get(id))),
  );
  return [
    h(
      "div.graph",
      h(
        "div",
        { style: `width:${width}px;height:${height}px` },
        h("svg", { width, height, "aria-hidden": "true" }, edges),
        steps.map(box),
      ),
    ),
    allSteps.length > steps.length &&
      h("p.dim", `${counted(allSteps.length - steps.length, "more step")} in the timeline.`),
  ];
}
