// Views describe elements with `h`, and `patch` changes only what differs, so that focus, selection and
// scrolling survive an update. A string only ever becomes a text node or an attribute's value.

const SVG = "http://www.w3.org/2000/svg";
const LIVE_PROPERTIES = new Set(["value", "defaultValue", "checked"]);
// A direction override would show the account 1234 as 4321, and no language needs one.
const OVERRIDES = /[\u202d\u202e]/g;
const drawn = new WeakMap();

/** `selector` is a tag with classes, as in "button.primary". A `key` identifies one of a list. */
export function h(selector, props, ...children) {
  const [tag, ...classes] = selector.split(".");
  const { key, ...rest } = props ?? {};
  rest.class = [...classes, rest.class].filter(Boolean).join(" ") || null;
  return { tag, key, props: rest, children };
}

/** A part that `build` draws again only when one of `inputs` has changed. */
export function cached(key, inputs, build) {
  return { key, inputs, build };
}

export function patch(parent, children) {
  const before = drawn.get(parent) ?? new Map();
  const after = new Map();
  for (const [place, child] of flatten(children, "")) {
    const id = child.key === undefined || after.has(`=${child.key}`) ? place : `=${child.key}`;
    after.set(id, update(parent, before.get(id), child));
  }
  for (const [id, { node }] of before) {
    if (after.get(id)?.node !== node) node.remove();
  }
  let next = parent.firstChild;
  for (const { node } of after.values()) {
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
  }
  drawn.set(parent, after);
}

function* flatten(children, path) {
  for (const [index, child] of children.entries()) {
    if (Array.isArray(child)) yield* flatten(child, `${path}${index}.`);
    else if (child || child === 0) yield [`${path}${index}`, child];
  }
}

function update(parent, old, child) {
  if (child.build) {
    if (old?.inputs?.every((input, index) => input === child.inputs[index])) return old;
    return { ...update(parent, old, child.build()), inputs: child.inputs };
  }
  if (typeof child !== "object")
    return { node: updateText(old && !old.tag && old.node, String(child).replace(OVERRIDES, "\ufffd")) };
  const kept = old?.tag === child.tag ? old : { node: create(parent, child.tag), props: {} };
  patch(kept.node, child.children);
  for (const name of Object.keys({ ...kept.props, ...child.props })) {
    setProp(kept.node, name, child.props[name], kept.props[name]);
  }
  return { node: kept.node, tag: child.tag, props: child.props };
}

function create(parent, tag) {
  const isDrawing = tag === "svg" || parent.namespaceURI === SVG;
  return isDrawing ? document.createElementNS(SVG, tag) : document.createElement(tag);
}

function updateText(node, text) {
  if (!node) return document.createTextNode(text);
  if (text === node.data) return node;
  // Appending keeps a selection in text that is still streaming.
  if (text.startsWith(node.data)) node.appendData(text.slice(node.length));
  else node.data = text;
  return node;
}

function setProp(node, name, value, previous) {
  if (LIVE_PROPERTIES.has(name)) {
    if (node[name] !== value) node[name] = value;
  } else if (value === previous) {
    return;
  } else if (name.startsWith("on")) {
    // A handler that happened to return false would cancel the event.
    node[name] = value && ((event) => void value(event));
  } else if (value == null || (value === false && !name.startsWith("aria-"))) {
    node.removeAttribute(name);
  } else {
    node.setAttribute(name, value);
  }
}
