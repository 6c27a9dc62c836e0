// Doing what the person asks for in the order in which they asked, each thing once the page is ready for it.

import { showProblem } from "./api.js";

/** @typedef {"nothing" | "image" | "edits"} Need What has to be on screen first. */

export class Turns {
  /**
   * @param {(need: Need) => Promise<void> | null} untilReady gives null if the page is ready now
   * @param {() => void} onChange for when it begins or ends to be busy
   */
  constructor(untilReady, onChange) {
    this.untilReady = untilReady;
    this.onChange = onChange;
    /** @type {{need: Need, work: () => unknown}[]} */
    this.waiting = [];
    this.isBusy = false;
  }

  /**
   * The next turn starts when this one's promise is kept, if it gives one.
   * @param {Need} need @param {() => unknown} work
   */
  add(need, work) {
    this.waiting.push({ need, work });
    if (!this.isBusy) this.run();
  }

  /** What was asked for after something that failed was meant for another state of the page. */
  abandon() {
    this.waiting = [];
  }

  async run() {
    this.isBusy = true;
    this.onChange();
    showProblem(null);
    while (this.waiting.length) {
      try {
        const pause = this.untilReady(this.waiting[0].need);
        if (pause) await pause;
        const result = this.waiting.shift()?.work();
        if (result instanceof Promise) await result;
      } catch (error) {
        this.abandon();
        showProblem(error);
      }
    }
    this.isBusy = false;
    this.onChange();
  }
}
