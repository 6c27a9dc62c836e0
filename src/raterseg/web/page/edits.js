// Sending edits to the server in their order. While it does not answer, strokes wait here.

import { NoAnswer, change, showProblem } from "./api.js";

/**
 * @typedef {object} Edit
 * @property {number} index
 * @property {string} route
 * @property {Record<string, unknown>} body
 * @property {import("./ink.js").Stroke | null} stroke
 * @property {boolean} [hasChanged] Whether the server has made it, and the contour is now the draft.
 * @typedef {object} Listener
 * @property {(edit: Edit, answer: any) => void} onAnswer
 * @property {() => void} onRefused
 * @property {() => Promise<void>} onEdited For when none is left.
 */

export const DRAFT = "draft";

export class Edits {
  /** @param {Listener} listener */
  constructor(listener) {
    this.listener = listener;
    /** @type {Edit[]} */
    this.waiting = [];
    this.isSending = false;
    /** Kept when the edits so far are saved and shown, or the server is found to be away. */
    this.done = Promise.resolve();
    addEventListener("beforeunload", (event) => this.waiting.length && event.preventDefault());
  }

  /** @param {Edit} edit */
  add(edit) {
    this.waiting.push(edit);
    this.send();
  }

  send() {
    if (!this.isSending && this.waiting.length) this.done = this.sendAll();
  }

  async sendAll() {
    this.isSending = true;
    while (this.waiting.length) {
      const [edit] = this.waiting;
      try {
        this.follow(edit, await change(edit.index, edit.route, edit.body));
      } catch (error) {
        showProblem(error);
        this.listener.onRefused();
        if (error instanceof NoAnswer) {
          // A stroke may arrive twice without harm, and an undo may not.
          if (!edit.stroke) this.waiting.shift();
          this.isSending = false;
          return;
        }
        // The later ones were made on the understanding that this one counts. Only a click can fail by itself.
        this.waiting = this.waiting.filter((other) => other !== edit && (other.index !== edit.index || edit.route === "clicks"));
      }
    }
    this.isSending = false;
    await this.listener.onEdited().catch(showProblem);
  }

  /** @param {Edit} edit @param {{changed?: number[]}} answer */
  follow(edit, answer) {
    this.waiting.shift();
    edit.hasChanged = Boolean(answer.changed?.length) || edit.route === "take";
    for (const { index, body } of edit.hasChanged ? this.waiting : []) {
      if (index === edit.index && body.source === edit.body.source) body.source = DRAFT;
    }
    this.listener.onAnswer(edit, answer);
  }
}
