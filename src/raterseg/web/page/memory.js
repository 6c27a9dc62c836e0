// What the browser keeps of a review: for this tab until it is closed, or for good.

export class Memory {
  /** @param {Storage} storage @param {string} review */
  constructor(storage, review) {
    this.storage = storage;
    this.review = review;
  }

  /** @param {string} name @returns {any} null if nothing is kept */
  get(name) {
    return JSON.parse(this.storage.getItem(`${this.review} ${name}`) ?? "null");
  }

  /** @param {string} name @param {unknown} value */
  set(name, value) {
    this.storage.setItem(`${this.review} ${name}`, JSON.stringify(value));
  }

  /**
   * Gives a control the value that it had before a reload.
   * @param {HTMLInputElement | HTMLSelectElement} control
   */
  follow(control) {
    control.value = this.get(control.id) ?? control.value;
    control.addEventListener("input", () => this.set(control.id, control.value));
  }
}
