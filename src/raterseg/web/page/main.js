// @ts-nocheck
// Starting the page: its two views, its address and the keyboard.

import { readAddress, writeAddress } from "./address.js";
import { action, request, showProblem } from "./api.js";
import { Browse } from "./browse.js";
import { isTaken, styleKey } from "./commands.js";
import { byId } from "./dom.js";
import { FindStyle } from "./style.js";
import { Sync } from "./sync.js";

const RETRY_MILLISECONDS = 1000;
const USUAL_WORDS = { accept: "Accept", accepted: "Accepted", waiting: "Edited, not accepted yet", open: "Undecided" };
const WORDS = {
  model: { flag: "Flag", flagged: "Flagged" },
  data: { flag: "Second opinion", flagged: "Second opinion asked" },
  draw: { flag: "Cannot judge", flagged: "Cannot judge", accept: "Done", accepted: "Done", waiting: "Not finished", open: "To do" },
};
const differ = (a, b) => JSON.stringify(a) !== JSON.stringify(b);

class Page {
  constructor(given) {
    const { mode, rater } = given;
    const words = { ...USUAL_WORDS, ...WORDS[mode] };
    const review = (this.review = { outputs: [], raters: [], practice: [], ...given, marks: {}, words });
    if (rater) sessionStorage.person = rater;
    if (rater) document.title = `${rater} · raterseg`;
    document.body.dataset.mode = mode;
    for (const part of document.querySelectorAll("[data-only]")) part.hidden = !part.dataset.only.split(" ").includes(mode);
    const filters = { open: words.open, accepted: words.accepted, flagged: review.method ? words.flagged : words.flag };
    for (const [value, text] of Object.entries(filters)) byId("filter").querySelector(`[value=${value}]`).textContent = text;
    if (review.opens_on_suspects) byId("filter").value = "suspicious";
    byId("to-project").hidden = !location.pathname.endsWith("/settle/");
    byId("command").textContent = review.command;
    this.sync = new Sync(review, this);
    this.browse = new Browse(review, this.sync);
    this.style = new FindStyle(review, this.sync, (output) => this.useOutput(output));
    for (const name of ["browse", "style"]) byId(`tab-${name}`).onclick = action(() => this.open(name));
    for (const kind of ["pointerdown", "wheel"]) document.addEventListener(kind, () => this.browse.stay());
    document.addEventListener("keydown", (event) => this.onKey(event));
    // By the time of the event, an image that was still loading may have written its own address again.
    addEventListener("hashchange", ({ newURL }) => {
      const address = readAddress(review.images, newURL);
      this.browse.turns.add("nothing", () => void this.follow(address).catch(showProblem));
    });
  }

  async start() {
    const asked = location.hash;
    await this.sync.now().catch(showProblem);
    history.replaceState(null, "", asked || location.pathname + location.search);
    const { list, editor } = this.browse;
    const isDrawing = this.review.mode === "draw";
    this.follow({ index: isDrawing ? list.nextOpen(-1) : undefined, ...readAddress(this.review.images) }).catch(showProblem);
    if (isDrawing) editor.use("lasso");
    await this.sync.keepUp();
  }

  async follow({ isStyle, index, missing, ...place }) {
    if (missing) showProblem(new Error(`There is no image called “${missing}” in this review.`));
    const shown = index === undefined ? this.browse.reload() : this.browse.go(index, place);
    await Promise.all([shown, this.open(isStyle && this.review.method ? "style" : "browse")]);
  }

  async open(name) {
    for (const view of ["browse", "style"]) {
      byId(view).hidden = view !== name;
      byId(`tab-${view}`).ariaCurrent = String(view === name);
    }
    const { list } = this.browse;
    if (name === "browse") return list.visited.size && writeAddress(this.review.images[list.current]);
    if (location.hash !== "#style") history.pushState(null, "", "#style");
    await this.style.open();
  }

  useOutput(output) {
    this.browse.choice.prefer({ kind: "model", key: `output-${output}` });
    this.browse.details = null;
    return this.browse.reload();
  }

  onKey(event) {
    if (event.repeat && event.key === "Enter") return event.preventDefault(); // it would press a button again and again
    if (event.altKey || isTaken(event)) return;
    const work = byId("style").hidden ? this.browse.commands.forKey(event) : styleKey(event);
    if (!work) return;
    event.preventDefault();
    // A shortcut ends the use of a drop-down or slider, so that ← after A goes back, and does not change the filter.
    if (event.target.matches("select, input[type=range]")) event.target.blur();
    this.browse.stay();
    work();
  }

  onRanks(ranks) {
    this.browse.addRanks(ranks);
    if (!byId("style").hidden && !this.review.style.questions.length) this.style.open().catch(showProblem);
  }

  onChange(before) {
    const [{ browse, review }, index] = [this, this.browse.list.current];
    byId("guidelines").textContent = review.guidelines ?? "";
    byId("guidelines-part").hidden = !review.guidelines;
    browse.list.draw();
    browse.drawControls();
    if (differ(before.marks[index], review.marks[index]) || before.has_masks !== review.has_masks) browse.reload();
    if (!byId("style").hidden && differ(before.style, review.style)) this.style.draw().catch(showProblem);
  }

  get isBusy() {
    return Boolean(this.browse.editor.stroke || this.browse.editor.polygon);
  }

  onBack() {
    this.browse.editor.edits.send();
    this.browse.reload();
    if (!byId("style").hidden) this.style.open().catch(showProblem);
  }
}

async function start() {
  const review = await request("page").catch(showProblem);
  if (!review) return setTimeout(start, RETRY_MILLISECONDS);
  await new Page(review).start();
}

action(start)();
