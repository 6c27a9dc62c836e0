// Building elements. Text only ever goes in as text.

/** @param {string} id */
export const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/** @param {string} tag @param {object} properties @param {...(Node | string)} children */
export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

/** @param {string} tag @param {Record<string, unknown>} attributes @param {...(Node | string)} children */
export function svgElement(tag, attributes = {}, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, String(value));
  made.append(...children);
  return made;
}

/** @param {string} source @param {number[]} box */
export function picture(source, [x, y, width, height]) {
  return svgElement("image", { href: source, x, y, width, height, preserveAspectRatio: "none" });
}

/** @type {WeakMap<Element, string>} */
const builtFrom = new WeakMap();

/**
 * Only if `content` differs from last time, or a control would lose the keyboard's focus.
 * @param {Element} parent @param {unknown} content @param {() => (Node | string)[]} build
 */
export function rebuild(parent, content, build) {
  const key = JSON.stringify(content);
  if (builtFrom.get(parent) !== key) parent.replaceChildren(...build());
  builtFrom.set(parent, key);
}

/** @param {number} value @param {number} low @param {number} high */
export const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
