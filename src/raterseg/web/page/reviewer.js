// @ts-nocheck
// Who is deciding. The review remembers the last name, and each tab keeps the one that it was given.

import { action, request } from "./api.js";
import { ask } from "./dialog.js";
import { byId } from "./dom.js";

export class Reviewer {
  constructor(review) {
    this.review = review;
    byId("reviewer").onclick = action(() => this.ask());
  }

  get name() {
    return sessionStorage.getItem(this.review.id) ?? this.review.reviewer;
  }

  async known() {
    const name = this.name || (await this.ask());
    if (name) sessionStorage.setItem(this.review.id, name);
    return name;
  }

  async ask() {
    const text = "Your name is saved with each decision, so that the results say who made them.";
    const name = await ask({ title: "Who is reviewing?", text, label: "Your name", value: this.name ?? "", confirm: "Continue" });
    if (!name) return null;
    await request("reviewer", { name });
    sessionStorage.setItem(this.review.id, name);
    this.draw();
    return name;
  }

  draw() {
    Object.assign(byId("reviewer"), { textContent: this.name, hidden: !this.name });
  }
}
