// @ts-nocheck
// Browsing: opening an image, and keeping the viewer and its panels in step.

import { writeAddress } from "./address.js";
import { NoAnswer, action, request, showProblem } from "./api.js";
import { Choice } from "./choice.js";
import { Commands } from "./commands.js";
import { Display } from "./display.js";
import { byId, rebuild } from "./dom.js";
import { Editor } from "./editor.js";
import { DRAFT } from "./edits.js";
import { Hover } from "./hover.js";
import { Layers } from "./layers.js";
import { ImageList } from "./list.js";
import { Memory } from "./memory.js";
import { Note } from "./note.js";
import { Objects } from "./objects.js";
import { coalesced } from "./pacing.js";
import { Pens } from "./pens.js";
import { Planes } from "./planes.js";
import { Readout } from "./readout.js";
import { Scene } from "./scene.js";
import { Structures } from "./structures.js";
import { Turns } from "./turns.js";
import { Verdict } from "./verdict.js";
import { Viewer } from "./viewer.js";

export class Browse {
  constructor(review, sync) {
    Object.assign(this, { review, sync, details: null, failed: null, asked: {}, followsContours: false, isOutdated: true });
    const [pens, show, memory] = [new Pens(review), () => this.show(), new Memory(sessionStorage, review.place)];
    // A click is about the image that it was made on, and is not carried over to the next.
    const inTurn = (work) => {
      const index = this.details?.index;
      this.turns.add("edits", () => index === this.list.current && work());
    };
    this.refresh = coalesced(() => this.update());
    this.turns = new Turns((need) => this.untilReady(need), () => this.drawBusy());
    this.note = new Note();
    this.choice = new Choice(review);
    for (const id of ["filter", "sort", "search", "fill", "others"]) memory.follow(byId(id));
    this.list = new ImageList(review, (index) => this.turns.add("nothing", () => void this.go(index)));
    this.display = new Display(show, memory);
    this.viewer = new Viewer(byId("viewer"), {
      onLook: () => this.onLook(),
      onWheel: (event) => this.planes.scroll(event),
      onTap: (event) => inTurn(() => void this.onTap(event)),
      onRightDrag: action((across, down) => this.display.drag(across, down)),
    });
    this.scene = new Scene(this.viewer, this.choice, pens);
    this.planes = new Planes(this.scene, show);
    this.layers = new Layers(review, this.choice, pens, {
      onChange: show,
      inTurn,
      onExclude: (...given) => this.verdict.exclude(...given),
    });
    this.structures = new Structures(review.structures, this.choice, pens, { onChange: show, onLookAt: (structure) => this.lookAt(structure) });
    this.editor = new Editor(review, this.scene, this.choice, {
      onChange: show,
      onBusy: () => {
        this.note.hide();
        this.drawControls();
      },
      onAnswer: (edit, answer) => this.onAnswer(edit, answer),
      onRefused: () => this.turns.abandon(),
      onEdited: () => sync.now().then(() => this.reload()),
      drawableView: () => this.drawableView(),
    });
    this.hover = new Hover(this.scene, (source, structure) =>
      this.layers.fullLabel(source) + (review.structures.length > 1 ? ` · ${review.structures[structure]}` : ""));
    this.readout = new Readout(this.scene);
    this.objects = new Objects(this);
    this.verdict = new Verdict(this, sync);
    this.commands = new Commands(this);
  }

  // Null if it is so now. The promise is also kept if the image or the server turns out not to be there.
  untilReady(need) {
    const { editor } = this;
    editor.closePolygon();
    const isShown = need === "nothing" || (this.settledView() && (need === "image" || !(this.shown || editor.unseen.length)));
    if (isShown && !editor.stroke) return null;
    return (async () => {
      await editor.lifted;
      if (need === "edits") await editor.edits.done;
      while (need !== "nothing" && this.shown) await this.shown;
    })();
  }

  // The view on screen, unless another image is on its way.
  settledView() {
    return this.scene.view?.index === this.list.current ? this.scene.view : null;
  }

  // A stroke must not come between a decision and the image that it was meant for.
  drawableView() {
    return this.turns.isBusy ? null : this.settledView();
  }

  // The pointer shows when a press would draw nothing.
  drawBusy() {
    byId("viewer").ariaBusy = String(!this.drawableView());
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
    this.editor.end();
    this.editor.closePolygon();
    this.note.hide();
    if (!location.hash && this.scene.view) writeAddress(this.review.images[this.scene.view.index]);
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
    const shown = this.refresh().finally(() => this.shown === shown && (this.shown = null));
    return (this.shown = shown);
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
    const { choice } = this;
    const isEdited = !isNew && details.draft.is_mine && details.draft.revision !== before.draft.revision;
    const asked = this.asked.index === index ? this.asked : {};
    if (asked.index === index) this.asked = {};
    this.details = details;
    choice.sources = details.sources;
    this.scene.pens.open(details.sources);
    // What someone else does never takes the highlight from a contour that this person has picked.
    const isFollowed = !isNew && details.chosen && details.chosen !== before.chosen && (isEdited || !choice.isPicked);
    if (isEdited && details.sources.some(({ key }) => key === DRAFT)) choice.choose(DRAFT);
    else if (isNew || isFollowed || !choice.source) choice.open(details, isNew);
    if (isNew || Number.isInteger(asked.slice)) this.planes.open(details, asked);
    this.display.open(details);
    this.structures.open(details, isNew);
    const { lone } = this.structures;
    if (!isNew || lone === null) return;
    byId("structure").value = lone;
    if (!Number.isInteger(asked.slice)) await this.planes.aimAtWorst(index, lone);
  }

  view({ index, pixels, revision, decision, edit, draft, channels }) {
    const { planes, choice } = this;
    const what = { wanted: choice.wanted(), chosen: choice.fullKey, hidden: [...choice.hiddenStructures], uncertainty: byId("uncertainty").checked };
    const state = { pixels, revision, decision, edit, edits: draft.revision };
    const beside = planes.isVolume && this.editor.name !== "move" ? this.editor.structure : null;
    return { index, beside, ...state, plane: planes.plane, slice: planes.slice, display: this.display.parameters(channels), ...what };
  }

  draw(view) {
    const isNew = view.index !== this.scene.view?.index || view.plane !== this.scene.view.plane;
    this.failed = null;
    this.hover.hide();
    this.scene.draw(view);
    this.viewer.whole = view.box;
    if (isNew) this.viewer.look(this.followsContours ? view.focus : view.box);
    this.editor.brush.suit(this.details.planes[view.plane], this.details.millimetres);
    const encoded = this.editor.encodeSoon();
    this.editor.draw();
    this.readout.draw(this.editor.structure);
    this.objects.draw();
    this.drawControls();
    if (this.tap) this.hover.show(this.tap);
    this.tap = null;
    byId("failure").hidden = true;
    byId("doubt-legend").hidden = !view.doubt;
    byId("viewer").classList.remove("waiting");
    byId("viewer").dataset.image = this.review.images[view.index];
    if (this.list.visited.size && !byId("browse").hidden) writeAddress(this.review.images[view.index], this.planes.isVolume && view);
    this.planes.draw(view, this.followsContours).catch(showProblem);
    if (isNew && !this.planes.isVolume) this.ahead = this.loadAhead().catch(() => {});
    encoded.then(() => this.encodeNext(view)).catch(() => {});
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
    return Scene.fetch({ ...this.view({ ...details, index }), wanted });
  }

  // For clicks: the next image, or the slices beside this one. Once the view has moved on, those are no longer next.
  async encodeNext(view) {
    const slices = [view.slice + 1, view.slice - 1].filter((slice) => slice >= 0 && slice < this.planes.planes[view.plane].slices);
    for (const next of this.planes.isVolume ? slices.map((slice) => ({ ...view, slice })) : [await this.ahead]) {
      if (next && view === this.scene.view) await this.editor.encodeAhead(next);
    }
  }

  drawControls() {
    this.layers.draw();
    this.structures.draw();
    this.display.draw();
    this.verdict.draw();
    this.drawBusy();
    const { can_undo, can_redo } = this.details?.draft ?? {};
    byId("edit-undo").disabled = !can_undo && !this.editor.unseen.length && !this.note.undo;
    byId("edit-redo").disabled = !can_redo;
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

  // An undo is shown on its slice, and what an edit did out of sight is said.
  onAnswer({ index, route, body }, { place, changed }) {
    if (index !== this.list.current) return;
    if (place) this.planes.aimAtSlice(place);
    const isUnseen = (structure) => !body.points || !this.choice.showsStructure(this.choice.source ?? {}, structure);
    const others = changed?.filter((structure) => structure !== body.structure && isUnseen(structure)) ?? [];
    if (others.length) this.note.show(`That also changed: ${others.map((structure) => this.review.structures[structure]).join(", ")}`);
    else if (changed?.length === 0 && !["strokes", "carry"].includes(route)) this.note.show("That changed nothing");
    else if (route === "discard") this.note.show("Discarded the edit. Undo brings it back.");
  }

  // A tap on a contour chooses it, but never in place of an edit. In a volume, any tap moves the other two planes.
  onTap(event) {
    if (!this.settledView()) return;
    const { choice, planes } = this;
    const [line] = this.scene.linesAt(event, planes.isVolume && event.pointerType !== "touch");
    if (line && !(this.details.edit && choice.key === this.details.chosen)) choice.pick(line.source.key);
    if (planes.isVolume) planes.aimAt(this.viewer.pointAt(event));
    this.tap = event;
    return this.show();
  }
}
