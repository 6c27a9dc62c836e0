// Downloading the accepted masks, after saying which edits are not among them.

import { query, request } from "./api.js";
import { ask } from "./dialog.js";
import { element } from "./dom.js";

const MOST_NAMED = 8;
/** @type {Record<string, string>} */
const FORMATS = { rtstruct: "DICOM RTSTRUCT", "dicom-seg": "DICOM SEG", "seg.nrrd": "3D Slicer's .seg.nrrd" };

/** @param {string[]} images @param {Record<string, {unaccepted?: boolean}>} marks */
export async function download(images, marks) {
  const waiting = Object.keys(marks).filter((index) => marks[index].unaccepted).map((index) => images[Number(index)]);
  const named = waiting.slice(0, MOST_NAMED).join(", ") + (waiting.length > MOST_NAMED ? ` and ${waiting.length - MOST_NAMED} more` : "");
  const text = waiting.length ? `These images have edits that are not accepted, and so are not in the download: ${named}.` : "";
  const formats = /** @type {string[]} */ (await request("formats"));
  const options = formats.map((value) => ({
    value,
    label: `With the masks as ${FORMATS[value]}`,
    about: value === "seg.nrrd" ? "" : "These files name their patient, as the format requires.",
  }));
  const plain = { value: "", label: "The data set alone", about: "The images and masks, with nothing from their headers but the geometry." };
  const question = options.length ? { options: [...options, plain] } : { confirm: "Download" };
  const format = text || options.length ? await ask({ title: "Download the accepted masks", text, ...question }) : "";
  if (format === null) return;
  const href = URL.createObjectURL(await request(`accepted.zip?${query({ format: format || null })}`));
  element("a", { href, download: "accepted.zip" }).click();
}
