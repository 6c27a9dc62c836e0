// @ts-nocheck
// The keyboard.

import { ZOOM_STEP } from "./browse.js";
import { byId } from "./dom.js";

const ARROWS = { arrowleft: [-1, 0], arrowright: [1, 0], arrowup: [0, -1], arrowdown: [0, 1] };
// Each acts once, however long its key is held.
const CONTROLS = {
  a: "accept", f: "flag", x: "clear", u: "uncertainty", m: "drawn", h: "bare", z: "zoom-focus", 0: "zoom-fit", d: "disputed",
  v: "tool-move", escape: "tool-move", b: "tool-brush", e: "tool-eraser", l: "tool-lasso", k: "tool-cut",
};
const BRUSH_STEP = 1.25;

// Whether the control that has the focus needs this key for itself.
export function isTaken({ target, key }) {
  if (target.closest("dialog") || target.matches("input:is([type=text], [type=search], [type=number])")) return true;
  return target.matches("select, input[type=range]") && /^(Arrow|Page|Home|End)/.test(key);
}

// These give the work for a key, if it has any.
export function browseKey(browse, event) {
  const key = event.key.toLowerCase();
  const once = (work) => () => event.repeat || work();
  const click = (id) => () => byId(id).closest("[hidden]") || byId(id).click();
  if (event.ctrlKey || event.metaKey) return { z: click(event.shiftKey ? "edit-redo" : "edit-undo"), y: click("edit-redo") }[key];
  const { planes, viewer, editor } = browse;
  const [across, down] = ARROWS[key] ?? [];
  if (key in ARROWS && event.shiftKey) return () => viewer.pan(across / 8, down / 8);
  if (down && planes.isVolume) return () => planes.toSlice(planes.slice - down);
  if (key in ARROWS) return () => browse.step(across + down);
  if (key in CONTROLS) return once(click(CONTROLS[key]));
  if (/^[c1-9]$/.test(key)) return once(() => browse.layers.toggleNumber(Number(key) || 0));
  return {
    "+": () => viewer.zoom(ZOOM_STEP),
    "=": () => viewer.zoom(ZOOM_STEP),
    "-": () => viewer.zoom(1 / ZOOM_STEP),
    "[": () => editor.resize(1 / BRUSH_STEP),
    "]": () => editor.resize(BRUSH_STEP),
    "/": () => byId("search").focus(),
    p: once(() => planes.isVolume && planes.toPlane((planes.plane + 1) % planes.planes.length)),
    n: once(() => browse.layers.chooseNext(event.shiftKey ? -1 : 1)),
    s: once(() => editor.nextStructure()),
  }[key];
}

export function styleKey({ key, repeat, ctrlKey, metaKey }) {
  const control = key.toLowerCase() === "u" ? byId("undo") : byId("cards").children[Number.parseInt(key) - 1];
  return control && !repeat && !ctrlKey && !metaKey ? () => control.click() : undefined;
}
