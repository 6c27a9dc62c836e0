// @ts-nocheck
// Asking one question.

import { byId } from "./dom.js";

// Gives the text that was typed, or null if the person cancels. Without a `label` there is nothing to type.
export function ask({ title, text = "", label = null, value = "", confirm }) {
  const [dialog, input] = [byId("dialog"), byId("answer")];
  byId("dialog-title").textContent = title;
  byId("dialog-text").textContent = text;
  byId("answer-label").textContent = label;
  byId("confirm").textContent = confirm;
  // The second half of the double click that opened it may land on a button.
  byId("cancel").onclick = (event) => event.detail > 1 || dialog.close();
  byId("confirm").onclick = (event) => {
    if (event.detail > 1) event.preventDefault();
  };
  Object.assign(input, { value, hidden: !label, required: Boolean(label) });
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((answer) => (dialog.onclose = () => answer(dialog.returnValue === "yes" ? input.value.trim() : null)));
}
