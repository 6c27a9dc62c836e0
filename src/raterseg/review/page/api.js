// Talking to the server.

import { byId } from "./dom.js";

const FRAMES_KEPT = 24;
const frames = new Map();

export async function request(address, body) {
  const options = body && { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  const response = await fetch(`api/${address}`, options).catch(() => {
    throw new Error("The server does not answer. Your earlier choices are saved: start raterseg review again.");
  });
  if (response.ok) return address.endsWith(".zip") ? response.blob() : response.json();
  const { detail } = await response.json().catch(() => ({}));
  throw new Error(typeof detail === "string" ? detail : `The server answered ${response.status}.`);
}

export function fetchFrame(index, { outputs, place = null, uncertainty = false, drawn = false }) {
  const query = new URLSearchParams([...outputs.map((number) => ["output", number]), ...Object.entries({ uncertainty, drawn })]);
  if (place !== null) query.set("place", place);
  const address = `images/${index}?${query}`;
  if (!frames.has(address)) {
    frames.set(address, request(address));
    frames.get(address).catch(() => frames.delete(address));
    if (frames.size > FRAMES_KEPT) frames.delete(frames.keys().next().value);
  }
  return frames.get(address);
}

export function showProblem(error) {
  byId("problem").textContent = error?.message ?? "";
  byId("problem").hidden = !error;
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
