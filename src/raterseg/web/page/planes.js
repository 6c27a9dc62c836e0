// @ts-nocheck
// Moving through a volume: its three planes, the slice, and the slices on which the contours differ.

import { action, query, request } from "./api.js";
import { byId, clamp, element, picture, rebuild, svgElement } from "./dom.js";
import { Scene } from "./scene.js";

// A slice counts as disputed from this share of the most disputed one's voxels.
const DISPUTED = 0.5;
const WHEEL_STEP = 40;

export class Planes {
  constructor(scene, onChange) {
    Object.assign(this, { scene, onChange, planes: [], plane: 0, position: [0, 0, 0], disputed: [], turn: 0, scrolled: 0 });
    byId("slice").oninput = action(() => this.toSlice(byId("slice").valueAsNumber));
    // On the frame, as the planes in it are replaced at every step.
    byId("sides").addEventListener("wheel", (event) => {
      event.preventDefault();
      const others = [...this.planes.keys()].filter((plane) => plane !== this.plane);
      this.scroll(event, others[[...byId("sides").children].indexOf(event.target.closest("figure"))]);
    }, { passive: false });
    byId("plane").onchange = action(() => this.toPlane(Number(byId("plane").value)));
  }

  get isVolume() {
    return this.planes.length > 1;
  }

  get slice() {
    return this.position[this.plane];
  }

  open({ planes, plane, position }, asked = {}) {
    Object.assign(this, { planes, plane: this.preferred ?? plane, position: [...position], disputed: [] });
    if (this.isVolume && planes[asked.plane] && Number.isInteger(asked.slice)) {
      this.plane = asked.plane;
      this.position[this.plane] = clamp(asked.slice, 0, planes[this.plane].slices - 1);
    }
    byId("slices").hidden = byId("sides").hidden = byId("compass").hidden = !this.isVolume;
  }

  toSlice(slice, plane = this.plane) {
    this.position[plane] = clamp(slice, 0, this.planes[plane].slices - 1);
    return this.onChange();
  }

  // A touchpad sends many small steps, and a pinch on it comes with Ctrl.
  scroll({ deltaY, deltaMode, ctrlKey, metaKey }, plane = this.plane) {
    if (!this.isVolume || ctrlKey || metaKey) return false;
    this.scrolled += deltaMode ? deltaY * WHEEL_STEP : deltaY;
    if (Math.abs(this.scrolled) >= WHEEL_STEP) {
      action(() => this.toSlice(this.position[plane] + Math.sign(deltaY), plane))();
      this.scrolled = 0;
    }
    return true;
  }

  // So that an undo is seen.
  aimAtSlice([plane, slice]) {
    this.plane = plane;
    this.position[plane] = slice;
  }

  async aimAtWorst(index, structure) {
    const { planes, plane } = this;
    if (!this.isVolume) return;
    const { position } = await request(`images/${index}/worst?${query({ plane, structure })}`);
    if (planes === this.planes) this.position = position;
  }

  toPlane(plane) {
    this.plane = this.preferred = plane;
    return this.onChange();
  }

  disputedSlices() {
    const counts = this.disputed[this.plane] ?? [];
    const least = Math.max(DISPUTED * Math.max(...counts), 1);
    return [...counts.keys()].filter((slice) => counts[slice] >= least);
  }

  toDisputed() {
    const slices = this.disputedSlices();
    if (slices.length) this.toSlice(slices.find((slice) => slice > this.slice) ?? slices[0]);
  }

  // After the main view, which does not wait for it.
  async draw(view, isClose) {
    if (!this.isVolume) return;
    const [turn, { slices, sides: letters }] = [++this.turn, this.planes[view.plane]];
    Object.assign(byId("slice"), { max: slices - 1, value: this.slice });
    byId("slice-name").textContent = `Slice ${view.slice + 1} of ${slices}`;
    byId("plane").value = view.plane;
    rebuild(byId("compass"), letters, () => [...letters].map((letter) => element("span", {}, letter)));
    this.scene.viewer.svg.append(this.cross(view.plane));
    const others = [...this.planes.keys()].filter((plane) => plane !== view.plane);
    const [{ disputed }, ...sides] = await Promise.all([
      request(`images/${view.index}/disputed?${query({ plane: view.plane, hidden: view.hidden })}`),
      ...others.map((plane) => Scene.fetch({ ...view, plane, slice: this.position[plane], beside: null, uncertainty: false })),
    ]);
    if (turn !== this.turn) return;
    this.disputed[view.plane] = disputed;
    this.drawDisputed(disputed);
    rebuild(byId("sides"), turn, () => sides.map((side) => this.side(side, isClose)));
  }

  drawDisputed(counts) {
    const [most, slices] = [Math.max(...counts, 1), new Set(this.disputedSlices())];
    byId("disputes").setAttribute("viewBox", `0.5 0 ${Math.max(counts.length - 1, 1)} 1`);
    byId("disputes").replaceChildren(...counts.map((count, slice) =>
      svgElement("rect", { x: slice + 0.15, width: 0.7, y: 1 - count / most, height: count / most, class: slices.has(slice) ? "high" : "" })));
    byId("disputed").disabled = !slices.size;
  }

  // Where the other two planes cut this one. The axes that run down and across it are theirs, in their order.
  cross(plane) {
    const { width, height } = this.planes[plane];
    const [down, across] = [...this.planes.keys()].filter((other) => other !== plane);
    const at = (axis, length) => ((this.position[axis] + 0.5) / this.planes[axis].slices) * length;
    return svgElement("path", { class: "cross", d: `M0,${at(down, height)}H${width}M${at(across, width)},0V${height}` });
  }

  side(view, isClose) {
    const { name, width, height } = this.planes[view.plane];
    const [down, across] = [...this.planes.keys()].filter((plane) => plane !== view.plane);
    const lines = this.scene.linesOf(view).map(({ node }) => node);
    const svg = svgElement("svg", { viewBox: (isClose ? view.focus : view.box).join(" "), role: "img", "aria-label": name }, picture(view.picture, view.box), ...lines, this.cross(view.plane));
    svg.addEventListener("pointerdown", action((event) => {
      const { x, y } = new DOMPoint(event.clientX, event.clientY).matrixTransform(svg.getScreenCTM().inverse());
      this.moveTo({ [down]: y / height, [across]: x / width });
      return this.onChange();
    }));
    const caption = `${name} ${view.slice + 1} of ${this.planes[view.plane].slices}`;
    const enlarge = element("button", { title: "Show this plane large", onclick: action(() => this.toPlane(view.plane)) }, caption);
    return element("figure", {}, svg, enlarge);
  }

  moveTo(shares) {
    for (const [axis, share] of Object.entries(shares)) {
      const { slices } = this.planes[axis];
      this.position[axis] = clamp(Math.floor(share * slices), 0, slices - 1);
    }
  }

  // The other two planes then pass through this point of the main view.
  aimAt({ x, y }) {
    const [down, across] = [...this.planes.keys()].filter((plane) => plane !== this.plane);
    const { width, height } = this.planes[this.plane];
    this.moveTo({ [down]: y / height, [across]: x / width });
  }
}
