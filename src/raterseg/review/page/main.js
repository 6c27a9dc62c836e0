// Starting the page: its two views, the keyboard, and the ranks as they arrive.

import { action, request, showProblem } from "./api.js";
import { Browse } from "./browse.js";
import { byId } from "./dom.js";
import { FindStyle } from "./style.js";

const POLL_MILLISECONDS = 700;

async function start() {
  const review = await request("review");
  const browse = new Browse(review);
  const style = new FindStyle(review, (output) => browse.acceptAs(output));
  const views = { browse, style };
  let current = "browse";

  async function open(name) {
    current = name;
    for (const view of Object.keys(views)) {
      byId(view).hidden = view !== name;
      byId(`tab-${view}`).ariaCurrent = String(view === name);
    }
    history.replaceState(null, "", name === "style" ? "#style" : `#${browse.list.current}`);
    if (name === "style") await style.open();
  }
  for (const name of Object.keys(views)) byId(`tab-${name}`).onclick = action(() => open(name));

  document.addEventListener("pointerdown", () => browse.stay());
  document.addEventListener("wheel", () => browse.stay());
  document.addEventListener("change", ({ target }) => target.matches("select") && target.blur());
  document.addEventListener("keydown", (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey || event.target.matches("select, input:not([type])")) return;
    const work = views[current].key(event);
    if (!work) return;
    event.preventDefault();
    browse.stay();
    action(work)();
  });

  let ranked = 0;
  async function poll(first) {
    const { ranks, has_masks } = await request(`ranks?start=${ranked}`);
    ranked += ranks.length;
    const total = review.images.length;
    byId("progress").textContent = ranked < total ? `Ranking: ${ranked.toLocaleString()} of ${total.toLocaleString()}` : `${review.method} · ${review.structures.join(", ")}`;
    byId("drawn-row").hidden = !has_masks;
    if (ranks.length || first) await browse.addRanks(ranks).catch(showProblem);
    if (current === "style" && !style.style.questions.length) await style.open();
  }
  const asked = location.hash.slice(1);
  await poll(true);
  if (asked === "style") await open("style");
  else if (/^\d+$/.test(asked) && Number(asked) < review.images.length) await browse.go(Number(asked)).catch(showProblem);
  for (;;) {
    await new Promise((resume) => setTimeout(resume, POLL_MILLISECONDS));
    await poll(false).catch(showProblem);
  }
}

action(start)();
