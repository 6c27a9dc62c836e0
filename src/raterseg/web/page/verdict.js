// @ts-nocheck
// Deciding: accepting the highlighted contour, flagging, clearing and excluding, and saying what was decided.

import { action, request } from "./api.js";
import { byId, element } from "./dom.js";
import { Gate } from "./pacing.js";
import { Reviewer } from "./reviewer.js";

export class Verdict {
  constructor(browse, sync) {
    Object.assign(this, { browse, sync, review: browse.review, choice: browse.choice, reviewer: new Reviewer(browse.review) });
    this.gate = new Gate(() => this.draw());
    this.exclusions = new Gate();
    const deciding = (status) => this.gate.pass(action(() => this.decide(status)));
    byId("accept").onclick = (event) => this.canAccept && deciding("accepted")(event);
    byId("flag").onclick = (event) => this.isSeen && deciding("flagged")(event);
    byId("clear").onclick = action(() => this.decide(null));
    byId("download").onclick = new Gate().pass(action(() => this.download()));
    byId("flag").textContent = this.review.words.flag;
  }

  // An image that could not be read has been seen as such, and can be flagged.
  get isSeen() {
    return Boolean(this.browse.settledView()) || this.browse.failed === this.browse.list.current;
  }

  get canAccept() {
    const { browse, choice } = this;
    return Boolean(choice.source) && browse.settledView()?.chosen === choice.fullKey && !browse.editor.isBusy;
  }

  async decide(status) {
    const { browse, choice } = this;
    const index = browse.list.current;
    if (status === "accepted" && !choice.isInFullView) {
      choice.reveal();
      return browse.show();
    }
    const view = browse.settledView();
    const seen = status === "accepted" ? { source: view.chosen, pixels: view.pixels, revision: view.revision } : {};
    const by = status ? await this.reviewer.known() : "";
    if (by === null) return;
    await request(`images/${index}/decision`, { status, by, ...seen }).catch((error) => {
      browse.reload();
      throw error;
    });
    browse.list.decided.add(index);
    const next = status ? browse.list.neighbour(1) : undefined;
    await Promise.all([next !== undefined && index === browse.list.current && browse.go(next), this.sync.now()]);
  }

  exclude(event, masks, excluded) {
    return this.exclusions.pass(action(async () => {
      const index = this.browse.settledView()?.index;
      const by = index === undefined ? null : await this.reviewer.known();
      if (by === null) return;
      await request(`images/${index}/exclusions`, { masks: masks.map(({ number }) => number), excluded, by });
      await this.sync.now();
    }))(event);
  }

  async download() {
    const href = URL.createObjectURL(await request("accepted.zip"));
    element("a", { href, download: "accepted.zip" }).click();
  }

  draw() {
    const marks = Object.values(this.review.marks);
    const mark = this.review.marks[this.browse.list.current];
    const accepted = marks.filter(({ status }) => status === "accepted").length;
    const [className, text] = this.describe(mark);
    Object.assign(byId("verdict"), { className, textContent: text, title: text });
    byId("clear").hidden = !mark?.status && !mark?.unaccepted;
    // Not `disabled`, which would take the keyboard's focus away at every image.
    byId("accept").ariaDisabled = String(!this.canAccept || this.gate.isClosed);
    byId("flag").ariaDisabled = String(!this.isSeen || this.gate.isClosed);
    byId("accept").textContent = this.choice.source && !this.choice.isInFullView ? "Show, to accept" : "Accept";
    byId("download").disabled = !marks.some(({ status, excluded }) => status || excluded);
    byId("accepted-count").textContent = accepted.toLocaleString();
    this.reviewer.draw();
  }

  describe(mark) {
    const by = mark?.by ? ` · ${mark.by}` : "";
    if (mark?.status === "changed") return ["changed", "! This image has changed since it was accepted. Decide again."];
    if (mark?.status === "flagged") return ["flagged", `⚑ ${this.review.words.flagged}${by}`];
    if (mark?.unaccepted) return ["unaccepted", mark.status ? "✎ Edited since it was accepted" : "✎ Edited, not accepted yet"];
    return mark?.status ? ["accepted", `✓ Accepted: ${mark.source}${mark.edited ? ", edited" : ""}${by}`] : ["", ""];
  }
}
