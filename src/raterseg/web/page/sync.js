// @ts-nocheck
// Keeping up with the server: ranks as they arrive, and what was decided here, in another tab, or changed on disk.

import { query, request, showProblem } from "./api.js";
import { byId, element } from "./dom.js";
import { coalesced } from "./pacing.js";

const POLL_MILLISECONDS = { draw: 2500, data: 700, model: 700 };

export class Sync {
  // `listener` has onRanks(ranks), onChange(before), onBack() and isBusy.
  constructor(review, listener) {
    Object.assign(this, { review, listener, ranked: 0, revision: "", run: null });
    this.now = coalesced(() => this.poll());
  }

  async poll() {
    const { review, listener } = this;
    const state = await request(`state?${query({ ranked: this.ranked, revision: this.revision })}`);
    if (state.id !== review.id) return listener.isBusy || location.reload(); // another review has taken this address, or the queue is new
    const isBack = !byId("offline").hidden || (this.run !== null && state.run !== this.run);
    byId("offline").hidden = true;
    if (this.run !== state.run && this.ranked) {
      Object.assign(this, { run: state.run, ranked: 0 });
    } else {
      Object.assign(this, { run: state.run, ranked: this.ranked + state.ranks.length });
      if (state.ranks.length) listener.onRanks(state.ranks);
    }
    const before = { ...review };
    Object.assign(review, state.changes);
    this.revision = state.revision;
    this.showProgress();
    if (state.changes) listener.onChange(before);
    if (isBack) listener.onBack();
  }

  showProgress() {
    const { images, method, mode, marks } = this.review;
    const decided = Object.values(marks).filter(({ status }) => ["accepted", "flagged"].includes(status)).length;
    const isRanked = mode === "draw" || this.ranked >= images.length;
    const count = `${(isRanked ? decided : this.ranked).toLocaleString()} of ${images.length.toLocaleString()}`;
    const roomy = (text) => element("span", { className: "roomy" }, text);
    const ranking = method ? ["Ranking", roomy(`: ${count}`)] : ["Auditing", roomy(" the masks…")];
    byId("progress").replaceChildren(...(isRanked ? [roomy(method ? `${method} · ` : ""), count, roomy(mode === "draw" ? " done" : " decided")] : ranking));
  }

  async keepUp() {
    for (;;) {
      await new Promise((resume) => setTimeout(resume, POLL_MILLISECONDS[this.review.mode]));
      await this.now().catch(showProblem);
    }
  }
}
