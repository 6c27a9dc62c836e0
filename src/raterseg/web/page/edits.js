// @ts-nocheck
// Sending edits to the server in their order. While it does not answer, strokes wait here.

import { NoAnswer, request, showProblem } from "./api.js";

export class Edits {
  // `listener` has onAnswer(index, answer) for each edit, and onEdited() for when none is left.
  constructor(listener) {
    Object.assign(this, { listener, waiting: [], isSending: false });
    addEventListener("beforeunload", (event) => this.waiting.length && event.preventDefault());
  }

  // An edit has index, route and body.
  add(edit) {
    this.waiting.push(edit);
    return this.send();
  }

  async send() {
    if (this.isSending || !this.waiting.length) return;
    this.isSending = true;
    while (this.waiting.length) {
      const [edit] = this.waiting;
      try {
        this.listener.onAnswer(edit.index, await request(`images/${edit.index}/${edit.route}`, edit.body));
      } catch (error) {
        showProblem(error);
        if (error instanceof NoAnswer) {
          // A stroke may arrive twice without harm, and an undo may not.
          if (!edit.stroke) this.waiting.shift();
          this.isSending = false;
          return;
        }
      }
      this.waiting.shift();
    }
    this.isSending = false;
    await this.listener.onEdited().catch(showProblem);
  }
}
