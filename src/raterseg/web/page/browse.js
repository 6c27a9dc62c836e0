// @ts-nocheck
// Browsing: opening an image, and keeping the viewer and its panels in step.

import { writeAddress } from "./address.js";
import { NoAnswer, action, request, showProblem } from "./api.js";
import { Choice, DRAFT } from "./choice.js";
import { Display } from "./display.js";
import { byId, rebuild } from "./dom.js";
import { Editor } from "./editor.js";
import { Hover } from "./hover.js";
import { Layers } from "./layers.js";
import { ImageList } from "./list.js";
import { coalesced } from "./pacing.js";
import { Pens } from "./pens.js";
import { Planes } from "./planes.js";
import { Scene } from "./scene.js";
import { Structures } from "./structures.js";
import { Verdict } from "./verdict.js";
import { Viewer } from "./viewer.js";

export const ZOOM_STEP = 1.4;

export class Browse {
  constructor(review, sync) {
    Object.assign(this, { review, sync, details: null, failed: null, asked: {}, followsContours: false, isOutdated: true });
    const [pens, show] = [new Pens(review), () => this.show()];
    this.refresh = coalesced(() => this.update());
    this.choice = new Choice(review);
    this.list = new ImageList(review, action((index) => this.go(index)));
    this.display = new Display(show);
    this.viewer = new Viewer(byId("viewer"), {
      onLook: () => this.onLook(),
      onWheel: (event) => this.planes.scroll(event),
      onTap: action((event) => this.onTap(event)),
      onRightDrag: action((across, down) => this.display.drag(across, down)),
    });
    this.scene = new Scene(this.viewer, this.choice, pens);
    this.planes = new Planes(this.scene, show);
    this.layers = new Layers(review, this.choice, pens, { onChange: show, onExclude: (...given) => this.verdict.exclude(...given) });
    this.structures = new Structures(review.structures, this.choice, { onChange: show, onLookAt: (structure) => this.lookAt(structure) });
    this.editor = new Editor(review, this.scene, this.choice, {
      onChange: show,
      onBusy: () => this.drawControls(),
      onAnswer: (index, place) => index === this.list.current && place && this.planes.aimAtSlice(place),
      onEdited: () => sync.now().then(() => this.reload()),
      settledView: () => this.settledView(),
    });
    this.hover = new Hover(this.scene, (source, structure) =>
      this.layers.fullLabel(source) + (review.structures.length > 1 ? ` · ${review.structures[structure]}` : ""));
    this.verdict = new Verdict(this, sync);
    const buttons = {
      previous: () => this.step(-1),
      next: () => this.step(1),
      retry: () => this.reload(),
      "zoom-in": () => this.viewer.zoom(ZOOM_STEP),
      "zoom-out": () => this.viewer.zoom(1 / ZOOM_STEP),
      "zoom-fit": () => this.follow(false),
      "zoom-focus": () => this.follow(true),
    };
    for (const [id, work] of Object.entries(buttons)) byId(id).onclick = action(work);
  }

  // The view on screen, unless another image is on its way.
  settledView() {
    return this.scene.view?.index === this.list.current ? this.scene.view : null;
  }

  addRanks(ranks) {
    this.list.addRanks(ranks);
    // Until the person does something, the most disputed image so far is the one on show.
    const [first] = this.list.order;
    if (!this.list.visited.size && first !== this.list.current) this.list.choose(first);
    else if (this.review.method) return;
    this.reload().catch(showProblem);
  }

  stay() {
    this.list.visited.add(this.list.current);
  }

  go(index, asked = {}) {
    if (index === undefined) return;
    this.editor.cancel();
    this.list.choose(index);
    this.stay();
    this.asked = { ...asked, index };
    writeAddress(this.review.images[index]);
    return this.reload();
  }

  step(by) {
    return this.go(this.list.neighbour(by));
  }

  reload() {
    this.isOutdated = true;
    return this.show();
  }

  show() {
    byId("name").textContent = this.review.images[this.list.current];
    byId("viewer").classList.toggle("waiting", !this.settledView());
    this.drawControls();
    return this.refresh();
  }

  async update() {
    const index = this.list.current;
    const answered = this.isOutdated ? this.editor.answered() : [];
    try {
      if (this.isOutdated) await this.loadDetails(index);
      if (index !== this.list.current) return;
      const view = await Scene.fetch(this.view(this.details));
      if (index !== this.list.current) return;
      this.editor.forget(answered);
      this.draw(view);
    } catch (error) {
      this.isOutdated = true;
      if (index === this.list.current) this.fail(error);
    }
  }

  async loadDetails(index) {
    this.isOutdated = false;
    const [before, details] = [this.details, { ...(await request(`images/${index}/details`)), index }];
    const isNew = index !== before?.index || details.pixels !== before.pixels;
    const isEdited = !isNew && details.draft && details.draft.revision !== before.draft?.revision;
    this.details = details;
    this.choice.sources = details.sources;
    this.scene.pens.open(details.sources);
    if (isEdited) this.choice.choose(DRAFT);
    else if (isNew || (details.chosen && details.chosen !== before.chosen) || !this.choice.source) this.choice.open(details, isNew);
    if (isNew || Number.isInteger(this.asked.slice)) this.planes.open(details, this.asked.index === index ? this.asked : {});
    this.asked = {};
    this.display.open(details);
    this.structures.drawReasons(details.reasons);
  }

  view({ index, pixels, revision }) {
    const { planes, choice } = this;
    const what = { wanted: choice.wanted(), chosen: choice.fullKey, hidden: [...choice.hiddenStructures], uncertainty: byId("uncertainty").checked };
    return { index, pixels, revision, plane: planes.plane, slice: planes.slice, display: this.display.parameters(), ...what };
  }

  draw(view) {
    const isNew = view.index !== this.scene.view?.index || view.plane !== this.scene.view.plane;
    this.failed = null;
    this.hover.hide();
    this.scene.draw(view);
    this.viewer.whole = view.box;
    if (isNew) this.viewer.look(this.followsContours ? view.focus : view.box);
    this.editor.suit(view.box[2]);
    this.editor.draw();
    this.drawControls();
    if (this.tap) this.hover.show(this.tap);
    this.tap = null;
    byId("failure").hidden = true;
    byId("doubt-legend").hidden = !view.doubt;
    byId("viewer").classList.remove("waiting");
    byId("viewer").dataset.image = this.review.images[view.index];
    if (this.list.visited.size && !byId("browse").hidden) writeAddress(this.review.images[view.index], this.planes.isVolume && view);
    this.planes.draw(view, this.followsContours).catch(showProblem);
    if (isNew && !this.planes.isVolume) this.loadAhead().catch(() => {});
  }

  // What is on screen stays while the server is away, so that drawing can go on.
  fail(error) {
    if (error instanceof NoAnswer) showProblem(error);
    if (error instanceof NoAnswer && this.settledView()) return;
    Object.assign(this, { failed: this.list.current, details: null });
    this.choice.sources = [];
    this.scene.clear();
    this.editor.draw();
    for (const id of ["reasons", "sides"]) rebuild(byId(id), null, () => []);
    byId("failure-text").textContent = error instanceof NoAnswer ? "This image could not be loaded." : error.message;
    byId("failure").hidden = false;
    this.drawControls();
  }

  async loadAhead() {
    const index = (this.list.loadedAhead = this.list.neighbour(1));
    if (index === undefined) return;
    const details = await request(`images/${index}/details`);
    const wanted = this.choice.wanted().filter(([key]) => details.sources.some((source) => source.key === key));
    await Scene.fetch({ ...this.view({ ...details, index }), wanted });
  }

  drawControls() {
    this.layers.draw();
    this.structures.draw();
    this.display.draw();
    this.verdict.draw();
    this.editor.drawControls(this.details, (source) => this.layers.fullLabel(source));
  }

  follow(contours) {
    const { view } = this.scene;
    this.followsContours = contours;
    if (!view) return;
    this.viewer.look(contours ? view.focus : view.box);
    return this.planes.draw(view, contours);
  }

  // Goes to where the contours of a structure differ most, and makes it the one to edit.
  async lookAt(structure) {
    const index = this.list.current;
    byId("structure").value = structure;
    await this.planes.aimAtWorst(index, structure);
    await this.show();
    if (index === this.list.current) await this.follow(true);
  }

  onLook() {
    this.editor.draw();
    this.scene.sharpenSoon();
  }

  // A tap on a contour chooses it. In a volume, one elsewhere moves the other two planes there.
  onTap(event) {
    if (!this.settledView()) return;
    const [line] = this.scene.linesAt(event);
    if (line) this.choice.choose(line.source.key);
    else if (this.planes.isVolume) this.planes.aimAt(this.viewer.pointAt(event));
    this.tap = event;
    return this.show();
  }
}
