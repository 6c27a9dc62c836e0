// Asking one question.

import { byId, element } from "./dom.js";

/**
 * @typedef {object} Question
 * @property {string} title
 * @property {string} [text]
 * @property {string} [label] Of a box to type in.
 * @property {string} [value] What that box holds at first.
 * @property {string} [confirm] The text of the button that says yes.
 * @property {{value: string, label: string, about?: string}[]} [options] Buttons to choose from, in its place.
 */

/** @type {Promise<unknown>} */
let open = Promise.resolve();

/**
 * Gives the text that was typed or the option's value, or null if the person cancels.
 * @param {Question} question
 * @returns {Promise<string | null>}
 */
export function ask(question) {
  const answer = open.then(() => show(question));
  open = answer;
  return answer;
}

/** @param {Question} question @returns {Promise<string | null>} */
function show({ title, text = "", label = "", value = "", confirm = "", options = [] }) {
  const dialog = /** @type {HTMLDialogElement} */ (byId("dialog"));
  const input = /** @type {HTMLInputElement} */ (byId("answer"));
  for (const [id, content] of Object.entries({ "dialog-title": title, "dialog-text": text, "answer-label": label, confirm })) {
    Object.assign(byId(id), { textContent: content, hidden: !content });
  }
  byId("options").replaceChildren(...options.map((option, place) =>
    element("button", { value: String(place) }, option.label, element("small", { className: "soft" }, option.about ?? ""))));
  // The second half of the double click that opened it may land on a button.
  dialog.onclick = (event) => {
    if (event.detail > 1) event.preventDefault();
    else if (event.target === byId("cancel")) dialog.close();
  };
  Object.assign(input, { value, hidden: !label, required: Boolean(label) });
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((answer) => {
    dialog.onclose = () => {
      const { returnValue } = dialog;
      answer(returnValue === "yes" ? input.value.trim() : returnValue ? options[Number(returnValue)].value : null);
    };
  });
}
