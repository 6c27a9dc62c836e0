// @ts-nocheck
// Window, level and channel. What the person sets holds from image to image.

import { action } from "./api.js";
import { byId, element, rebuild } from "./dom.js";

// Level and width in Hounsfield units.
const CT_WINDOWS = { "Soft tissue": [40, 400], Lung: [-600, 1500], Bone: [400, 1800], Brain: [40, 80] };
const DRAG_PIXELS = 300;

export class Display {
  constructor(onChange) {
    Object.assign(this, { onChange, window: null, channel: null, channels: [] });
    for (const name of ["level", "width"]) {
      for (const input of [byId(name), byId(`${name}-slider`)]) {
        input.oninput = action(() => Number.isFinite(input.valueAsNumber) && this.set({ [name]: input.valueAsNumber }));
      }
    }
    byId("channel").onchange = action(() => {
      Object.assign(this, { channel: Number(byId("channel").value), window: null });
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
    const [low, high] = this.chosen.window;
    return this.window ?? { level: (low + high) / 2, width: high - low };
  }

  // As the server takes them. The first choice of channel is the usual picture.
  parameters(channels = this.channels) {
    const { level, width } = this.window ?? {};
    const limits = this.window ? { low: level - width / 2, high: level + width / 2 } : {};
    return { channel: (channels[this.channel] ?? channels[0])?.number, ...limits };
  }

  open({ channels, is_ct }) {
    this.channels = channels;
    byId("display-part").hidden = !channels.length;
    byId("channel").parentElement.hidden = channels.length < 2;
    byId("presets").classList.toggle("is-ct", is_ct);
    const names = channels.map(({ name }) => name);
    rebuild(byId("channel"), names, () => names.map((name, place) => element("option", { value: place }, name)));
  }

  set(change) {
    if (change?.width <= 0) return;
    this.window = change && { ...this.current, ...change };
    return this.onChange();
  }

  drag(across, down) {
    if (!this.chosen) return;
    const { level, width } = this.current;
    return this.set({ level: level + (down * width) / DRAG_PIXELS, width: width * Math.exp(across / DRAG_PIXELS) });
  }

  draw() {
    if (!this.chosen) return;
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
