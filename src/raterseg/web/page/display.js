// @ts-nocheck
// Window, level and channel. A window holds for the later images of the same modality.

import { action } from "./api.js";
import { byId, element, rebuild } from "./dom.js";

// Level and width in Hounsfield units.
const CT_WINDOWS = { "Soft tissue": [40, 400], Lung: [-600, 1500], Bone: [400, 1800], Brain: [40, 80] };
const DRAG_PIXELS = 300;
// In any other scale, one image's numbers say nothing of another's, so a window is kept relative to the automatic one.
const ABSOLUTE = ["CT", "8-bit"];
const automatic = ({ window: [low, high] }) => ({ level: (low + high) / 2, width: high - low });
const unitOf = (channel) => (ABSOLUTE.includes(channel.scale) ? { level: 0, width: 1 } : automatic(channel));
const kindOf = ({ scale, name }) => `window ${scale} ${name}`;

export class Display {
  constructor(onChange, memory) {
    Object.assign(this, { onChange, memory, channel: memory.get("channel"), channels: [] });
    for (const name of ["level", "width"]) {
      for (const input of [byId(name), byId(`${name}-slider`)]) {
        input.oninput = action(() => Number.isFinite(input.valueAsNumber) && this.set({ [name]: input.valueAsNumber }));
      }
    }
    byId("channel").onchange = action(() => {
      memory.set("channel", (this.channel = Number(byId("channel").value)));
      return onChange();
    });
    const preset = (name, window) => element("button", { onclick: action(() => this.set(window)) }, name);
    const presets = Object.entries(CT_WINDOWS).map(([name, [level, width]]) => Object.assign(preset(name, { level, width }), { className: "ct" }));
    byId("presets").append(preset("Automatic", null), ...presets);
  }

  get chosen() {
    return this.channels[this.channel] ?? this.channels[0];
  }

  get current() {
    return this.windowOf(this.chosen) ?? automatic(this.chosen);
  }

  windowOf(channel) {
    const [kept, unit] = [this.memory.get(kindOf(channel)), unitOf(channel)];
    return kept && { level: unit.level + kept.level * unit.width, width: kept.width * unit.width };
  }

  // As the server takes them. The first choice of channel is the usual picture.
  parameters(channels) {
    const channel = channels[this.channel] ?? channels[0];
    const window = channel && this.windowOf(channel);
    return { channel: channel?.number, ...(window && { low: window.level - window.width / 2, high: window.level + window.width / 2 }) };
  }

  open({ channels }) {
    this.channels = channels;
    byId("display-part").hidden = !channels.length;
    byId("channel").parentElement.hidden = channels.length < 2;
    const names = channels.map(({ name }) => name);
    rebuild(byId("channel"), names, () => names.map((name, place) => element("option", { value: place }, name)));
  }

  set(change) {
    if (!this.chosen || change?.width <= 0) return;
    const [{ level, width }, unit] = [{ ...this.current, ...change }, unitOf(this.chosen)];
    this.memory.set(kindOf(this.chosen), change && { level: (level - unit.level) / unit.width, width: width / unit.width });
    return this.onChange();
  }

  drag(across, down) {
    if (!this.chosen) return;
    const { level, width } = this.current;
    return this.set({ level: level + (down * width) / DRAG_PIXELS, width: width * Math.exp(across / DRAG_PIXELS) });
  }

  draw() {
    if (!this.chosen) return;
    byId("presets").classList.toggle("is-ct", this.chosen.scale === "CT");
    const [least, most] = this.chosen.range;
    const span = most - least || 1;
    const step = 10 ** Math.floor(Math.log10(span / 200));
    byId("channel").value = this.channels.indexOf(this.chosen);
    for (const [name, min, max] of [["level", least, most], ["width", step, 2 * span]]) {
      const value = Number(this.current[name].toPrecision(4));
      Object.assign(byId(`${name}-slider`), { min, max, step, value });
      if (document.activeElement !== byId(name)) byId(name).value = value;
    }
  }
}
