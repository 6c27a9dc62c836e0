// What the buttons and the keys do. Whatever depends on the image or its contours takes its turn.

import { action } from "./api.js";
import { byId } from "./dom.js";
import { download } from "./download.js";
import { OBJECT_TOOLS } from "./objects.js";
import { askName } from "./person.js";

/** @typedef {import("./turns.js").Need} Need */

const ZOOM_STEP = 1.4;
const DOUBLE_PRESS_MILLISECONDS = 350;
/** @type {Record<string, number[]>} */
const ARROWS = { arrowleft: [-1, 0], arrowright: [1, 0], arrowup: [0, -1], arrowdown: [0, 1] };
/** The control that each key stands for. @type {Record<string, string>} */
const CONTROLS = {
  a: "accept", f: "flag", x: "clear", t: "take", g: "shape", d: "disputed", z: "zoom-focus", 0: "zoom-fit", "?": "keys",
  v: "tool-move", b: "tool-brush", e: "tool-eraser", l: "tool-lasso", k: "tool-cut", w: "tool-click", i: "tool-polygon",
  ",": "carry-back", ".": "carry-on", q: "object-keep", r: "object-drop", y: "object-split", ";": "object-merge",
};
/** @type {Record<string, string>} */
const SWITCHES = { u: "uncertainty", m: "drawn", h: "bare", o: "alone" };

/**
 * Whether the control that has the focus needs this key for itself. The slice's slider leaves ↑ and ↓ to the page.
 * @param {KeyboardEvent} event
 */
export function isTaken({ target, key }) {
  if (!(target instanceof Element)) return false;
  if (target.closest("dialog") || target.matches("input:is([type=text], [type=search], [type=number])")) return true;
  if (target.id === "slice" && /^Arrow(Up|Down)/.test(key)) return false;
  return target.matches("select, input[type=range]") && /^(Arrow|Page|Home|End)/.test(key);
}

/** @param {KeyboardEvent} event @returns {(() => void) | undefined} */
export function styleKey({ key, repeat, ctrlKey, metaKey }) {
  const control = key.toLowerCase() === "u" ? byId("undo") : byId("cards").children[Number.parseInt(key) - 1];
  return control instanceof HTMLElement && !repeat && !ctrlKey && !metaKey ? () => control.click() : undefined;
}

export class Commands {
  /** @param {any} browse */
  constructor(browse) {
    const { editor, verdict, viewer, planes, layers, note, objects, review, sync } = browse;
    this.browse = browse;
    this.last = { id: "", time: 0 };
    /** @type {Record<string, [Need | null, () => unknown]>} */
    this.buttons = {
      previous: ["nothing", () => void browse.step(-1)],
      next: ["nothing", () => void browse.step(1)],
      accept: ["edits", () => verdict.accept()],
      flag: ["edits", () => verdict.flag()],
      nothing: ["edits", () => verdict.nothing()],
      clear: ["edits", () => verdict.clear()],
      discard: ["edits", () => editor.send("discard")],
      take: ["edits", () => byId("take").hidden || editor.take((/** @type {object} */ source) => layers.fullLabel(source))],
      shape: ["edits", () => editor.reshape(planes.isVolume)],
      "note-undo": ["nothing", () => note.undo?.()],
      "edit-undo": ["image", () => (note.undo ? note.undo() : editor.send("undo"))],
      "edit-redo": ["image", () => editor.send("redo")],
      "carry-back": ["edits", () => planes.isVolume && editor.carry(-1)],
      "carry-on": ["edits", () => planes.isVolume && editor.carry(1)],
      objects: ["edits", () => (objects.isOpen ? objects.close() : objects.step(0))],
      "object-back": ["edits", () => objects.step(-1)],
      "object-on": ["edits", () => objects.step(1)],
      ...Object.fromEntries(OBJECT_TOOLS.map((tool) => [`object-${tool}`, ["edits", () => objects.edit(tool)]])),
      disputed: ["image", () => planes.toDisputed()],
      download: ["edits", () => sync.now().then(() => download(review.images, review.marks))],
      reviewer: ["edits", () => askName().then(() => void browse.reload())],
      retry: [null, () => browse.reload()],
      keys: [null, () => /** @type {HTMLDialogElement} */ (byId("key-list")).showModal()],
      "zoom-in": [null, () => viewer.zoom(ZOOM_STEP)],
      "zoom-out": [null, () => viewer.zoom(1 / ZOOM_STEP)],
      "zoom-fit": [null, () => browse.follow(false)],
      "zoom-focus": [null, () => browse.follow(true)],
    };
    for (const id of Object.keys(this.buttons)) byId(id).onclick = (event) => this.press(id, event.detail > 1);
    addEventListener("pointerdown", ({ target }) => {
      if (!(target instanceof Element && target.closest("button")?.id === this.last.id)) this.last.id = "";
    });
  }

  /**
   * The second half of a double press would decide on an image that nobody has looked at.
   * @param {string} id @param {boolean} isSecondClick
   */
  press(id, isSecondClick = false) {
    const { turns, verdict } = this.browse;
    const isEarly = isSecondClick || turns.isBusy || !verdict.isSeen || performance.now() - this.last.time < DOUBLE_PRESS_MILLISECONDS;
    if (id === this.last.id && isEarly && ["accept", "flag", "nothing", "download"].includes(id)) return;
    this.last = { id, time: performance.now() };
    if (!(id in this.buttons)) return byId(id).click();
    const [need, work] = this.buttons[id];
    if (need) turns.add(need, work);
    else action(work)();
  }

  /**
   * The work for a key, if it has any.
   * @param {KeyboardEvent} event @returns {(() => void) | undefined}
   */
  forKey(event) {
    const key = event.key.toLowerCase();
    if (event.ctrlKey || event.metaKey) {
      const id = { z: event.shiftKey ? "edit-redo" : "edit-undo", y: "edit-redo" }[key];
      return id ? () => this.press(id) : undefined;
    }
    if (key in CONTROLS) return () => event.repeat || this.press(CONTROLS[key]);
    const [need, work, repeats = false] = this.other(key, event) ?? [];
    return work && (() => {
      const { turns } = this.browse;
      this.last.id = "";
      if (event.repeat && (!repeats || turns.isBusy)) return;
      if (need) turns.add(need, work);
      else action(work)();
    });
  }

  /**
   * With what it needs, and whether it goes on while the key is held.
   * @param {string} key @param {KeyboardEvent} event
   * @returns {[Need | null, () => unknown, boolean?] | undefined}
   */
  other(key, { shiftKey, code }) {
    const { browse } = this;
    const { planes, viewer, editor, layers } = browse;
    const [across, down] = ARROWS[key] ?? [];
    if (key in ARROWS && shiftKey) return [null, () => viewer.pan(across / 8, down / 8), true];
    if (down && planes.isVolume) return ["image", () => void planes.toSlice(planes.slice + down), true];
    if (key in ARROWS) return ["nothing", () => void browse.step(across + down), true];
    if (key in SWITCHES) return ["image", () => byId(SWITCHES[key]).closest("[hidden]") || byId(SWITCHES[key]).click()];
    /** @type {Record<string, [Need | null, () => unknown, boolean?]>} */
    const keys = {
      "+": [null, () => viewer.zoom(ZOOM_STEP), true],
      "=": [null, () => viewer.zoom(ZOOM_STEP), true],
      "-": [null, () => viewer.zoom(1 / ZOOM_STEP), true],
      "[": [null, () => editor.brush.step(-1), true],
      "]": [null, () => editor.brush.step(1), true],
      "/": [null, () => byId("search").focus()],
      escape: [null, () => editor.escape()],
      j: ["edits", () => browse.objects.step(shiftKey ? -1 : 1)],
      s: [null, () => editor.nextStructure()],
      p: ["image", () => void (planes.isVolume && planes.toPlane((planes.plane + 1) % planes.planes.length))],
      n: ["edits", () => void layers.chooseNext(shiftKey ? -1 : 1)],
    };
    if (editor.polygon && key === "enter") return [null, () => editor.closePolygon()];
    if (editor.polygon && key === "backspace") return [null, () => editor.dropPoint(), true];
    // By its place, as Shift turns a digit into a sign.
    const number = key === "c" ? "0" : /^(?:Digit|Numpad)([1-9])$/.exec(code)?.[1];
    return keys[key] ?? (number && ["edits", () => void layers.pressNumber(Number(number), shiftKey)]);
  }
}
