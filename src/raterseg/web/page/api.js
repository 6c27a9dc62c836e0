// @ts-nocheck
// Talking to the server, and telling the person when that fails.

import { byId } from "./dom.js";

const PICTURES_KEPT = 48;
const pictures = new Map();

export class NoAnswer extends Error {
  constructor(message = "The server does not answer. What you saved is safe. Start raterseg review again, and this page will go on.") {
    super(message);
  }
}

export async function request(address, body) {
  const options = body && { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  const lost = () => Promise.reject(new NoAnswer());
  const response = await fetch(`api/${address}`, options).catch(lost);
  if (response.status === 401) throw new NoAnswer("The server has a new secret. Open the address that it printed in another tab, and this page will go on.");
  if (response.ok) return (address.endsWith(".zip") ? response.blob() : response.json()).catch(lost);
  const { detail } = await response.json().catch(() => ({}));
  throw new Error(typeof detail === "string" ? detail : `The server answered ${response.status}.`);
}

// A list becomes a repeated parameter, and what is null is left out.
export function query(parameters) {
  const pairs = Object.entries(parameters).flatMap(([name, value]) => [value ?? []].flat().map((item) => [name, item]));
  return new URLSearchParams(pairs).toString();
}

// Kept by the digest of the pixels, so that an image that has changed is never shown as it was.
export function fetchPicture(index, pixels, parameters) {
  const address = `images/${index}/picture?${query(parameters)}`;
  const key = `${pixels} ${address}`;
  if (!pictures.has(key)) {
    pictures.set(key, request(address));
    pictures.get(key).catch(() => pictures.delete(key));
    if (pictures.size > PICTURES_KEPT) pictures.delete(pictures.keys().next().value);
  }
  return pictures.get(key);
}

export function showProblem(error) {
  const id = error instanceof NoAnswer ? "offline" : "problem";
  byId(id).textContent = error?.message ?? "";
  byId(id).hidden = !error;
}

// For what the person starts: the last problem goes, and a new one is shown.
export const action = (work) => async (...given) => {
  showProblem(null);
  try {
    await work(...given);
  } catch (error) {
    showProblem(error);
  }
};
