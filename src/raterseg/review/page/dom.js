// Building elements. Text only ever goes in as text.

export const byId = (id) => document.getElementById(id);

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

export function svgElement(tag, attributes = {}) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  return made;
}

export function swatch(pen) {
  const line = element("i");
  line.style.color = pen.colour;
  line.style.borderTopStyle = pen.dotted ? "dotted" : pen.dashes.length ? "dashed" : "solid";
  return line;
}

export function picture(frame, source) {
  return svgElement("image", { href: source, width: frame.width, height: frame.height, preserveAspectRatio: "none" });
}

export function contour(path, pen) {
  const dashes = pen.dotted ? "2 4" : pen.dashes.join(" ") || "none";
  const group = svgElement("g", { "stroke-dasharray": dashes, "data-name": pen.name });
  group.append(
    svgElement("path", { d: path, stroke: "#000", "stroke-opacity": 0.45, "stroke-width": 3.6 }),
    svgElement("path", { d: path, stroke: pen.colour, "stroke-width": 1.9 }),
  );
  return group;
}
