// @ts-nocheck
// Shortening long names where they are alike, so that what tells them apart stays.

const PIECES = /\p{N}{1,8}|[\p{L}\p{M}]{1,12}|./gsu;

export function shorten(names, limit) {
  const split = names.map((name) => name.match(PIECES) ?? []);
  const uses = new Map();
  const key = (piece, place) => `${place} ${piece}`;
  for (const pieces of split) pieces.forEach((piece, place) => uses.set(key(piece, place), (uses.get(key(piece, place)) ?? 0) + 1));
  const short = split.map((pieces) => {
    const commonness = (place) => uses.get(key(pieces[place], place));
    const kept = [...pieces];
    const text = () => kept.map((piece, place) => piece ?? (place && kept[place - 1] === null ? "" : "…")).join("");
    for (const place of [...pieces.keys()].sort((a, b) => commonness(b) - commonness(a) || a - b)) {
      if (text().length <= limit) break;
      kept[place] = null;
    }
    return text();
  });
  const counts = new Map();
  for (const name of short) counts.set(name, (counts.get(name) ?? 0) + 1);
  return short.map((name, place) => (counts.get(name) > 1 ? names[place] : name));
}
