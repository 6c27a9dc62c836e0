// @ts-nocheck
// Building elements. Text only ever goes in as text.

export const byId = (id) => document.getElementById(id);

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

export function svgElement(tag, attributes = {}, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children);
  return made;
}

export function picture(source, [x, y, width, height]) {
  return svgElement("image", { href: source, x, y, width, height, preserveAspectRatio: "none" });
}

// Only if `content` differs from last time, or a control would lose the keyboard's focus.
export function rebuild(parent, content, build) {
  const key = JSON.stringify(content);
  if (parent.builtFrom !== key) parent.replaceChildren(...build());
  parent.builtFrom = key;
}

export const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
