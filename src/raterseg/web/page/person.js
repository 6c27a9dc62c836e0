// Who is at this browser. A new tab starts with the name that was last given here, and then keeps its own.

import { ask } from "./dialog.js";

localStorage.browser ??= crypto.getRandomValues(new Uint32Array(2)).join("-");
sessionStorage.person ??= localStorage.person ?? "";

/** As the server takes it. @returns {{by: string, browser: string}} */
export const person = () => ({ by: sessionStorage.person || localStorage.person || "", browser: localStorage.browser });

/** @returns {Promise<string | null>} null if the person cancels */
export async function askName() {
  const text = "Your name is saved with each decision, so that the results say who made them.";
  const name = await ask({ title: "Who is reviewing?", text, label: "Your name", value: person().by, confirm: "Continue" });
  if (name) sessionStorage.person = localStorage.person = name;
  return name || null;
}
