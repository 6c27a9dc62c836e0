// @ts-nocheck
// Deciding: accepting the highlighted contour, flagging, clearing and excluding, and saying what was decided.

import { Declined, NoAnswer, change, showProblem } from "./api.js";
import { byId } from "./dom.js";
import { askName, person } from "./person.js";

export class Verdict {
  constructor(browse, sync) {
    Object.assign(this, { browse, sync, review: browse.review, choice: browse.choice });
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

  async accept() {
    const { browse, choice } = this;
    if (browse.editor.edits.waiting.length) throw new NoAnswer("Nothing was accepted: your strokes are still waiting for the server.");
    if (!this.canAccept) throw new Error("Nothing was accepted, as no contour is on show.");
    if (!choice.isInFullView) {
      choice.reveal();
      browse.commands.last.id = "";
      return void browse.show();
    }
    const [{ chosen }, { source, origin }] = [browse.settledView(), choice];
    const label = browse.layers.fullLabel(source).replace(/^(Your|As) /, (word) => word.toLowerCase());
    const saying = this.review.mode === "draw" ? "✓ Saved your answer" : `✓ Accepted ${label}`;
    await this.decide("decision", { status: "accepted", source: chosen }, saying, () => choice.prefer(origin));
  }

  nothing() {
    const body = { status: "accepted", source: "blank", is_meant_empty: true };
    return this.browse.settledView() && this.decide("decision", body, "✓ Nothing here");
  }

  flag() {
    return this.isSeen && this.decide("decision", { status: "flagged" }, `⚑ ${this.review.words.flagged}`);
  }

  clear() {
    return !byId("clear").hidden && this.decide("decision", { status: null }, "Cleared the decision");
  }

  exclude(label, masks, excluded) {
    const body = { masks: masks.map(({ number }) => number), excluded };
    return this.browse.settledView() && this.decide("exclusions", body, `${excluded ? "Excluded" : "Restored"} ${label}`);
  }

  async decide(route, body, saying, onSaved = () => {}) {
    const { browse, review } = this;
    const index = browse.list.current;
    const { pixels, revision } = browse.settledView() ?? review.marks[index] ?? {};
    if (!person().by && !(await askName())) throw new Declined();
    const after = await change(index, route, { ...body, pixels, revision }).catch((error) => {
      browse.reload();
      throw error;
    });
    onSaved();
    browse.list.decided.add(index);
    // A practice stays on show, to be compared with what was settled.
    const stays = !body.status || (body.status === "accepted" && review.practice.includes(index));
    const next = stays ? undefined : review.mode === "draw" ? browse.list.nextOpen() : browse.list.neighbour(1);
    const ending = review.mode === "draw" && !stays && next === undefined ? ". That was the last one." : "";
    if (next === undefined) browse.reload();
    else browse.go(next);
    browse.note.show(`${saying} on ${review.images[index]}${ending}`, () => this.undo(index, after));
    this.sync.now().catch(showProblem);
  }

  async undo(index, revision) {
    const { browse } = this;
    browse.note.hide();
    await change(index, "decision/undo", { revision });
    browse.go(index);
    browse.note.show(`Undid the last decision on ${this.review.images[index]}`);
    this.sync.now().catch(showProblem);
  }

  draw() {
    const { browse, review } = this;
    const marks = Object.values(review.marks);
    const mark = review.marks[browse.list.current];
    // The words go with the contours on screen. Only for an image that cannot be shown do they come from the list.
    const { decision, edit } = browse.settledView() ?? (this.isSeen ? { decision: mark?.status && mark } : {});
    const [className, text] = this.describe(decision, edit);
    Object.assign(byId("verdict"), { className, textContent: text, title: text });
    byId("clear").hidden = !decision;
    byId("discard").hidden = !browse.settledView() || !(edit === "waiting" || mark?.unaccepted);
    // Not `disabled`, which would take the keyboard's focus away at every image. A press waits for its turn.
    byId("accept").ariaDisabled = String(!this.canAccept);
    byId("flag").ariaDisabled = byId("nothing").ariaDisabled = String(!this.isSeen);
    byId("accept").textContent = this.choice.source && !this.choice.isInFullView ? "Show, to accept" : review.words.accept;
    byId("download").disabled = !marks.some(({ status, excluded }) => status || excluded);
    byId("accepted-count").textContent = marks.filter(({ status }) => status === "accepted").length.toLocaleString();
    Object.assign(byId("reviewer"), { textContent: person().by, hidden: !person().by, disabled: review.mode === "draw" });
  }

  describe(decision, edit) {
    const isOwn = this.review.mode === "draw";
    const [status, by, isWaiting] = [decision?.status, decision?.by && !isOwn ? ` · ${decision.by}` : "", edit === "waiting"];
    const waiting = `✎ ${this.review.words.waiting}`;
    if (status === "changed") return ["changed", "! This image has changed since it was accepted. Decide again."];
    if (status === "flagged") return ["flagged", `⚑ ${this.review.words.flagged}${by}${isWaiting ? ` · ${waiting}` : ""}`];
    if (isWaiting) return ["unaccepted", status ? `✎ Edited since it was ${this.review.words.accepted.toLowerCase()}` : waiting];
    if (status && isOwn) return ["accepted", decision.source === "nothing" && !decision.edited ? "✓ Nothing here" : "✓ Done"];
    return status ? ["accepted", `✓ Accepted: ${decision.source}${decision.edited ? ", edited" : ""}${by}`] : ["", ""];
  }
}
