// Making elements, and bringing a page up to date without disturbing its reader.
// Strings become text nodes and nothing else, so no model or tool can add markup.

const SVG = ["svg", "path"];
const HANDLERS = ["onclick", "oninput", "onchange", "onkeydown", "onscroll", "onsubmit"];

/** h("a.one.two", {href}, ...children). Absent attributes and children are left out. */
export function h(name, ...children) {
  const [tag, ...classes] = name.split(".");
  const element = SVG.includes(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  if (classes.length) element.setAttribute("class", classes.join(" "));
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  for (const [key, value] of Object.entries(attributes)) {
    if (value === false || value == null) continue;
    if (HANDLERS.includes(key)) element[key] = value;
    else if (key === "style") element.style.cssText = value;
    else element.setAttribute(key, value === true ? "" : value);
  }
  element.append(...present(children));
  return element;
}

function present(children) {
  return children.flat(Infinity).filter((child) => child != null && child !== false && child !== "");
}

/**
 * Give `parent` these children, changing only what differs, so that focus, scrolling and selected
 * text survive. Elements are matched by `data-key`, or else in order. One with `data-own` looks
 * after its own inside.
 */
export function draw(parent, ...children) {
  const fresh = present(children).map((c) => (c instanceof Node ? c : new Text(c)));
  const spare = Map.groupBy(parent.childNodes, identity);
  const pairs = fresh.map((node) => [spare.get(identity(node))?.shift(), node]);
  for (const node of [...spare.values()].flat()) node.remove();
  let place = parent.firstChild;
  for (const [old, node] of pairs) {
    if (old && old !== node) update(old, node);
    if (old && old === place) place = place.nextSibling;
    else parent.insertBefore(old ?? node, place);
  }
}

function identity(node) {
  return `${node.nodeName} ${node.dataset?.key ?? node.classList?.[0] ?? ""}`;
}

function update(old, node) {
  if (old instanceof Text) {
    if (old.data !== node.data) old.data = node.data;
    return;
  }
  if ("own" in old.dataset) return;
  for (const name of old.getAttributeNames()) {
    if (!node.hasAttribute(name) && name !== "open") old.removeAttribute(name);
  }
  for (const { name, value } of node.attributes) {
    if (old.getAttribute(name) === value) continue;
    if (name === "style") old.style.cssText = value; // the policy forbids it as an attribute
    else old.setAttribute(name, value);
  }
  for (const handler of HANDLERS) old[handler] = node[handler];
  draw(old, ...node.childNodes);
}
