// Talking to the server, and telling the person when that fails.

import { ask } from "./dialog.js";
import { byId } from "./dom.js";
import { person } from "./person.js";

const PICTURES_KEPT = 48;
const AWAY = "The server does not answer. What you saved is safe. This page will go on once it is started again.";
const NEW_SECRET = "The server has a new secret. Open the address that it printed in another tab, and this page will go on.";
const REVOKED = "This link no longer works. What you saved is safe. Ask the project's lead for a new link.";
/** @type {Map<string, Promise<any>>} */
const pictures = new Map();

export class NoAnswer extends Error {}
/** The person has said no to a question. */
export class Declined extends Error {}

/** @param {string} address @param {object} [body] @returns {Promise<any>} */
export async function request(address, body) {
  const options = body && { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  const lost = () => Promise.reject(new NoAnswer(AWAY));
  const response = await fetch(`api/${address}${address.includes("?") ? "&" : "?"}${query(person())}`, options).catch(lost);
  if (response.status === 401) throw new NoAnswer(location.pathname.includes("/raters/") ? REVOKED : NEW_SECRET);
  if (response.ok) return (address.includes(".zip") ? response.blob() : response.json()).catch(lost);
  const { detail, question } = await response.json().catch(() => ({}));
  if (!question) throw new Error(typeof detail === "string" ? detail : `The server answered ${response.status}.`);
  if ((await ask(question)) === null) throw new Declined();
  return request(address, { ...body, asks: false });
}

/**
 * A decision or an edit. Where it would cost someone's work, the server has the person asked first.
 * @param {number} index @param {string} route @param {object} body
 */
export const change = (index, route, body) => request(`images/${index}/${route}`, { ...body, ...person(), asks: true });

/**
 * A list becomes a repeated parameter, and what is null is left out.
 * @param {Record<string, unknown>} parameters
 */
export function query(parameters) {
  const pairs = Object.entries(parameters).flatMap(([name, value]) => [value ?? []].flat().map((item) => [name, String(item)]));
  return new URLSearchParams(pairs).toString();
}

/**
 * Kept by the digest of the pixels, so that an image that has changed is never shown as it was.
 * @param {number} index @param {string} pixels @param {Record<string, unknown>} parameters
 */
export function fetchPicture(index, pixels, parameters) {
  const address = `images/${index}/picture?${query(parameters)}`;
  const key = `${pixels} ${address}`;
  const picture = pictures.get(key) ?? request(address);
  picture.catch(() => pictures.delete(key));
  pictures.set(key, picture);
  for (const old of [...pictures.keys()].slice(0, -PICTURES_KEPT)) pictures.delete(old);
  return picture;
}

/** @param {unknown} error null hides the last one */
export function showProblem(error) {
  if (error instanceof Declined) return;
  const textContent = error instanceof Error ? error.message : "";
  Object.assign(byId(error instanceof NoAnswer ? "offline" : "problem"), { textContent, hidden: !error });
}

/**
 * For what the person starts: the last problem goes, and a new one is shown.
 * @param {(...given: any[]) => unknown} work
 * @returns {(...given: any[]) => Promise<void>}
 */
export const action = (work) => async (...given) => {
  showProblem(null);
  try {
    await work(...given);
  } catch (error) {
    showProblem(error);
  }
};
