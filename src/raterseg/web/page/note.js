// A note of what was just saved, with the way to take it back.

import { byId } from "./dom.js";

export class Note {
  /** @type {(() => Promise<void>) | null} */
  undo = null;

  /** @param {string} text @param {(() => Promise<void>) | null} undo */
  show(text, undo = null) {
    this.undo = undo;
    byId("note-text").textContent = text;
    byId("note-undo").hidden = !undo;
    byId("note").hidden = !text;
  }

  hide() {
    this.show("");
  }
}
