// @ts-nocheck
// How often work may start.

const DOUBLE_CLICK_MILLISECONDS = 400;

// Lets one gesture through at a time, and swallows the second half of a double click or tap.
export class Gate {
  constructor(onChange = () => {}) {
    Object.assign(this, { onChange, isClosed: false });
  }

  pass = (work) => async (event) => {
    if (this.isClosed || event?.detail > 1) return;
    this.isClosed = true;
    this.onChange();
    const pause = new Promise((resume) => setTimeout(resume, DOUBLE_CLICK_MILLISECONDS));
    try {
      await work(event);
    } finally {
      pause.then(() => {
        this.isClosed = false;
        this.onChange();
      });
    }
  };
}

// Runs never overlap, and all calls made during one share the next. A held key would otherwise queue up
// images that nobody will see.
export function coalesced(work) {
  let running = Promise.resolve();
  let waiting = null;
  return () => {
    waiting ??= running.catch(() => {}).then(() => {
      waiting = null;
      return work();
    });
    running = waiting;
    return waiting;
  };
}
