// This module creates DOM elements and updates the page in place.

const SVG_TAGS = ["svg", "path"];
const HANDLERS = ["onclick", "oninput", "onchange", "onkeydown", "onscroll", "onsubmit"];

/**
 * Creates an element, as in `h("a.one.two", { href }, ...children)`, where "one" and "two" are
 * classes. Attributes and children that are null, undefined or false are left out. Strings always
 * become text nodes, so the output of a model or a tool cannot add markup.
 */
export function h(name, ...children) {
  const [tag, ...classes] = name.split(".");
  const element = SVG_TAGS.includes(tag)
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
  element.append(...flattenChildren(children));
  return element;
}

function flattenChildren(children) {
  return children
    .flat(Infinity)
    .filter((child) => child != null && child !== false && child !== "");
}

/**
 * Gives `parent` these children and changes only what differs, so that focus, scroll position and
 * selected text are kept. Old and new elements are matched by tag and `data-key`, or else by tag
 * and first class, in order. An existing element with `data-own` is left unchanged, because it
 * manages its own content.
 */
export function draw(parent, ...children) {
  const newNodes = flattenChildren(children).map((c) => (c instanceof Node ? c : new Text(c)));
  const oldNodes = Map.groupBy(parent.childNodes, matchKey);
  const pairs = newNodes.map((node) => [oldNodes.get(matchKey(node))?.shift(), node]);
  for (const node of [...oldNodes.values()].flat()) node.remove();
  let cursor = parent.firstChild;
  for (const [old, node] of pairs) {
    if (old && old !== node) update(old, node);
    if (old && old === cursor) cursor = cursor.nextSibling;
    else parent.insertBefore(old ?? node, cursor);
  }
}

function matchKey(node) {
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
    // The Content Security Policy forbids setting `style` as an attribute.
    if (name === "style") old.style.cssText = value;
    else old.setAttribute(name, value);
  }
  for (const handler of HANDLERS) old[handler] = node[handler];
  draw(old, ...node.childNodes);
}
