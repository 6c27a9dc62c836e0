// @ts-nocheck
// The address of what is on show: #image=NAME, with the plane and the slice of a volume, or #style.

export function readAddress(images, address = location.href) {
  const text = new URL(address).hash.slice(1);
  if (/^\d+$/.test(text)) return Number(text) < images.length ? { index: Number(text) } : {};
  const parts = new URLSearchParams(text);
  if (!parts.has("image")) return { isStyle: text === "style" };
  const index = images.indexOf(parts.get("image"));
  if (index < 0) return { missing: parts.get("image") };
  return { index, plane: Number.parseInt(parts.get("plane")), slice: Number.parseInt(parts.get("slice")) - 1 };
}

// Another image or view is a step in the browser's history, so that Back leads to the one before.
export function writeAddress(image, view = null) {
  const place = view ? { plane: view.plane, slice: view.slice + 1 } : {};
  const isStep = location.hash.includes("=") ? new URLSearchParams(location.hash.slice(1)).get("image") !== image : location.hash === "#style";
  history[isStep ? "pushState" : "replaceState"](null, "", `#${new URLSearchParams({ image, ...place })}`);
}
