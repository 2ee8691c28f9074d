// This module draws a run's timeline, creating only the visible rows so that long runs open fast.

import { draw, h } from "./dom.js";
import { counted, duration, mark } from "./format.js";

// This height in pixels must equal the height of `.row` in run.css.
const ROW_HEIGHT = 28;
// This many rows are also drawn above and below the visible ones.
const EXTRA_ROWS = 12;
const PROBLEM_STATES = ["failed", "warning", "stopped", "waiting"];
const MODEL_TEXT_KINDS = ["thought", "answer"];

export function waterfall(select) {
  let run, selected;
  let rows = [];
  let search = "";
  let problemsOnly = false;
  const folded = new Set();

  const count = h("small");
  const axis = h("div.axis", { "aria-hidden": "true" });
  const rowContainer = h("div.sheet", { role: "presentation" });
  const tree = h(
    "div.tree",
    { role: "tree", tabindex: 0, "aria-label": "Spans", onscroll: drawRows, onkeydown },
    rowContainer,
  );
  const element = h(
    "section.card.timeline",
    h(
      "header",
      h("h2", "Timeline"),
      count,
      h(
        "label",
        h("input", {
          type: "checkbox",
          onchange: ({ target }) => setFilter(search, target.checked),
        }),
        "Problems only",
      ),
      h("input", {
        type: "search",
        placeholder: "Find a span",
        "aria-label": "Find a span",
        oninput: ({ target }) => setFilter(target.value.toLowerCase(), problemsOnly),
      }),
    ),
    axis,
    tree,
  );

  function setFilter(text, only) {
    [search, problemsOnly] = [text, only];
    layOut();
  }

  function matches({ label, text, outcome, state }) {
    if (problemsOnly && !PROBLEM_STATES.includes(state)) return false;
    return !search || `${label} ${text} ${outcome}`.toLowerCase().includes(search);
  }

  /** Lists the spans that match the filter and their ancestors, except those in folded rows. */
  function layOut() {
    const kept = [];
    // The spans are visited last to first. `depth` is that of the span kept most recently, so the
    // next span that is less deep is its parent.
    let depth = 0;
    for (const span of run.spans.toReversed()) {
      if (span.depth >= depth && !matches(span)) continue;
      kept.push({ span, isParent: span.depth < depth });
      depth = span.depth;
    }
    let limit = Infinity;
    rows = kept.reverse().filter(({ span }) => {
      if (span.depth > limit) return false;
      limit = folded.has(span.id) ? span.depth : Infinity;
      return true;
    });
    rowContainer.style.height = `${Math.max(rows.length, 1) * ROW_HEIGHT}px`;
    element.classList.toggle("scrolls", tree.scrollHeight > tree.clientHeight);
    drawRows();
  }

  function drawRows() {
    const first = Math.max(
      Math.min(Math.floor(tree.scrollTop / ROW_HEIGHT), rows.length) - EXTRA_ROWS,
      0,
    );
    const shown = rows.slice(first, first + Math.ceil(innerHeight / ROW_HEIGHT) + 2 * EXTRA_ROWS);
    draw(
      rowContainer,
      rows.length ? shown.map((each, n) => row(each, first + n)) : h("p.dim", "No spans to show."),
    );
    const active = shown.findIndex(({ span }) => span.id === selected);
    if (active < 0) tree.removeAttribute("aria-activedescendant");
    else tree.setAttribute("aria-activedescendant", `span-${first + active}`);
  }

  const percent = (seconds) => `${((100 * seconds) / (run.seconds || 1)).toFixed(3)}%`;
  const pauses = () =>
    run.pauses.map(({ at, seconds }) =>
      h("i.pause", { style: `left:${percent(at)}`, title: `Paused for ${duration(seconds)}` }),
    );

  function row({ span, isParent }, index) {
    const { id, kind, state, start, end } = span;
    const took = start == null ? 0 : end - start;
    const onFold = (event) => {
      event.stopPropagation();
      fold(id, !folded.has(id));
    };
    return h(
      "div.row",
      {
        id: `span-${index}`,
        role: "treeitem",
        "data-key": id,
        "data-kind": kind,
        "data-state": state,
        "data-kept": span.kept,
        "aria-level": span.depth + 1,
        "aria-selected": String(id === selected),
        "aria-expanded": isParent && String(!folded.has(id)),
        style: `top:${index * ROW_HEIGHT}px;--depth:${span.depth}`,
        onclick: () => select(id),
      },
      h(
        "span.name",
        h("span.fold", { "aria-hidden": "true", onclick: isParent && onFold }),
        MODEL_TEXT_KINDS.includes(kind)
          ? h("span.mark", { "aria-hidden": "true" }, "◆")
          : mark(state),
        h("b", span.label),
        h(
          "span.excerpt",
          state === "failed" || !span.text
            ? span.outcome || span.text
            : [
                h("bdi", span.text),
                kind === "call" && span.outcome && [" → ", h("bdi", span.outcome)],
              ],
        ),
      ),
      h("span.took", span.kept ? "kept" : took > 0 && duration(took)),
      h(
        "span.track",
        pauses(),
        start != null && h("i.bar", { style: `left:${percent(start)};width:${percent(took)}` }),
        span.planned > start &&
          h("i.bar.planning", {
            title: "Planning",
            style: `left:${percent(start)};width:${percent(span.planned - start)}`,
          }),
      ),
    );
  }

  function fold(id, isFolded) {
    if (isFolded) folded.add(id);
    else folded.delete(id);
    layOut();
  }

  function onkeydown(event) {
    const at = rows.findIndex(({ span }) => span.id === selected);
    const targetRow = {
      ArrowDown: at + 1,
      ArrowUp: at - 1,
      PageDown: at + 15,
      PageUp: at - 15,
      Home: 0,
      End: rows.length,
    }[event.key];
    if (targetRow !== undefined && rows.length)
      select(rows[Math.min(Math.max(targetRow, 0), rows.length - 1)].span.id);
    else if (["ArrowLeft", "ArrowRight"].includes(event.key) && at >= 0)
      fold(selected, event.key === "ArrowLeft");
    else return;
    event.preventDefault();
  }

  function show(view, id) {
    [run, selected] = [view, id];
    const paused = run.pauses.reduce((sum, { seconds }) => sum + seconds, 0);
    draw(
      count,
      counted(run.spans.length, "span"),
      paused > 0 && ` · ${duration(paused)} paused, not drawn`,
    );
    draw(
      axis,
      h(
        "span.track",
        [0, 0.5, 1].map((part) => h("span", part ? duration(part * run.seconds) : "0")),
      ),
    );
    layOut();
  }

  /**
   * Scrolls the timeline to a span, first clearing the filter and folds if they hide it. If
   * `scrollPage` is true, the page also scrolls to the span.
   */
  function reveal(id, scrollPage) {
    const rowTop = () => rows.findIndex(({ span }) => span.id === id) * ROW_HEIGHT;
    if (rowTop() < 0) {
      folded.clear();
      for (const input of element.querySelectorAll("input"))
        [input.value, input.checked] = ["", false];
      setFilter("", false);
    }
    const top = rowTop();
    if (top >= 0)
      tree.scrollTop = Math.min(
        Math.max(tree.scrollTop, top + ROW_HEIGHT - tree.clientHeight),
        top,
      );
    drawRows();
    if (scrollPage)
      rowContainer.querySelector("[aria-selected=true]")?.scrollIntoView({ block: "nearest" });
  }

  return { element, show, reveal, focus: () => tree.focus({ preventScroll: true }) };
}
