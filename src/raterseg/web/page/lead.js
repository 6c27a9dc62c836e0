// The lead's page: everyone's progress and link, their agreement so far, and the guidelines.

import { action, request, showProblem } from "./api.js";
import { byId, element, rebuild } from "./dom.js";

const POLL_MILLISECONDS = 3000;
const guidelines = /** @type {HTMLTextAreaElement} */ (byId("guidelines-text"));
const newcomer = /** @type {HTMLInputElement} */ (byId("newcomer"));

/**
 * @typedef {object} Person
 * @property {string} name
 * @property {string | null} link
 * @property {number} done
 * @property {number} total
 * @property {number} nothing
 * @property {number} unjudged
 * @property {number} proposed
 * @property {number | null} seconds
 * @property {string} practice
 * @typedef {{name: string, images: number, dice: string, size: string, is_biased: boolean, repeats: string}} Bias
 * @typedef {{name: string, images: number, dice: string, people: Bias[]}} Agreement
 */

/** @param {string} text */
const say = (text) => Object.assign(byId("said"), { textContent: text, hidden: false });

/** @param {number} count @param {string} noun */
const counted = (count, noun) => `${count.toLocaleString()} ${noun}${count === 1 ? "" : "s"}`;

/** @param {number | null} seconds */
const duration = (seconds) => (seconds === null ? "" : seconds < 90 ? `${Math.round(seconds)} s` : `${(seconds / 60).toFixed(1)} min`);

/** @param {string[]} headings @param {(Node | string)[][]} rows */
const table = (headings, rows) =>
  element(
    "table",
    {},
    element("tr", {}, ...headings.map((text) => element("th", {}, text))),
    ...rows.map((cells) => element("tr", {}, ...cells.map((cell) => element("td", {}, cell || "–")))),
  );

/** @param {string} change @param {string} name @param {string} done */
async function changePerson(change, name, done) {
  await request(`people/${change}`, { name });
  await drawProgress();
  say(done);
}

/** @param {Person} person */
function buttons({ name, link }) {
  /** @param {string} text @param {() => unknown} work */
  const button = (text, work) => element("button", { ariaLabel: `${text}: ${name}`, onclick: action(work) }, text);
  if (!link) return element("span", {}, button("Bring back", () => changePerson("add", name, `${name} is back, with a new link.`)));
  const address = new URL(link, location.href).href;
  const copy = button("Copy link", () => navigator.clipboard.writeText(address).then(() => say(`Copied ${name}'s link.`)));
  const practice = `${name}'s next images are settled ones, for practice.`;
  return element(
    "span",
    { className: "actions" },
    Object.assign(copy, { title: address }),
    button("Practise", () => changePerson("practise", name, practice)),
    button("New link", () => confirm(`${name}'s link will stop working, and you get a new one to send.`) && changePerson("renew", name, `${name} has a new link.`)),
    button("Revoke", () =>
      confirm(`${name}'s link will stop working. Their masks stay, and their unfinished images go to the others.`) && changePerson("revoke", name, `${name}'s link is revoked.`)),
  );
}

/** @param {Person} person */
function personRow(person) {
  const { name, link, done, total, seconds, nothing, unjudged, proposed, practice } = person;
  const bar = element("span", {}, element("progress", { max: total || 1, value: done }), ` ${done} of ${total}`);
  return [link ? name : `${name} (revoked)`, bar, duration(seconds), String(nothing), String(unjudged), String(proposed), practice, buttons(person)];
}

async function drawProgress() {
  const state = await request("progress");
  byId("offline").hidden = true;
  byId("title").textContent = state.title;
  byId("summary").textContent = `${state.finished.toLocaleString()} of ${counted(state.images, "image")} are finished. Several people draw ${state.shared.toLocaleString()} of them.`;
  byId("learning").textContent = state.learning;
  const headings = ["Person", "Done", "Median time", "Nothing here", "Cannot judge", "From a proposal", "Dice in practice", ""];
  rebuild(byId("people"), state.people, () => [table(headings, state.people.map(personRow))]);
  byId("unjudged").textContent = state.unjudged.length ? `Could not be judged: ${state.unjudged.join(", ")}.` : "";
  if (guidelines.value === guidelines.defaultValue) guidelines.value = guidelines.defaultValue = state.guidelines;
}

/** @param {Agreement} structure */
function agreementOf({ name, images, dice, people }) {
  const rows = people.map((person) => [
    person.name,
    String(person.images),
    person.dice,
    person.size && element("span", { className: person.is_biased ? "biased" : "" }, person.size),
    person.repeats,
  ]);
  return [
    element("h3", {}, dice ? `${name}: Dice ${dice} between people, on ${counted(images, "image")}` : name),
    element("div", { className: "wide" }, table(["Person", "Shared images", "Dice with the others", "Size against the others", "Dice with own repeats"], rows)),
  ];
}

async function drawAgreement() {
  /** @type {{structures: Agreement[], findings: string[]}} */
  const { structures, findings } = await request("agreement");
  const none = element("p", { className: "soft" }, "No image has been finished twice yet.");
  byId("agreement").replaceChildren(...(structures.length ? structures.flatMap(agreementOf) : [none]));
  byId("findings").replaceChildren(...findings.map((text) => element("li", {}, text)));
}

byId("update").onclick = action(drawAgreement);
byId("settle").onclick = action(async () => location.assign(await request("settle", {})));
byId("look").onclick = action(async () => {
  say("Looking for new images…");
  say(`Added ${counted(await request("images", {}), "image")}.`);
  await drawProgress();
});
byId("adding").onsubmit = (event) => {
  event.preventDefault();
  action(async () => {
    await changePerson("add", newcomer.value, `${newcomer.value} has a queue. Send them their link.`);
    newcomer.value = "";
  })();
};
byId("save-guidelines").onclick = action(async () => {
  const text = guidelines.value;
  await request("guidelines", { text });
  guidelines.defaultValue = text;
  say("Everyone now sees these guidelines.");
});
addEventListener("pointerdown", () => (byId("said").hidden = true));
setInterval(() => document.hidden || drawProgress().catch(showProblem), POLL_MILLISECONDS);
action(() => drawProgress().then(drawAgreement))();
