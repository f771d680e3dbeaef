// One image on the capture page, with its verdict and the ways to put it right.

import { make } from "./api.js";

const BADGES = {
  good: ["good", "Good"],
  retake: ["retake", "Retake"],
  side: ["disagree", "Check the side"],
  waiting: ["review", "Sending…"],
  repeat: ["review", "Already on record"],
  failed: ["refused", "Not sent"],
  refused: ["refused", "Not accepted"],
};
const COUNTED = { good: "good", retake: "to retake", side: "to check", waiting: "sending", failed: "not sent", refused: "not accepted" };
const CRITERIA = {
  fundus_obscured: "over a third of the retina is hidden",
  macula_unclear: "the macula is unclear",
  disc_unclear: "the optic disc is unclear",
};

export const dayInWords = (day) =>
  new Date(day).toLocaleDateString("en-GB", { day: "numeric", month: "short", year: "numeric", timeZone: "UTC" });

/** Of an image on record, or of an upload. */
const kindOf = (shot) => shot.state ?? (shot.status !== "screened" ? "retake" : shot.other_side ? "side" : "good");

export function summaryOf(shots) {
  const counts = Object.entries(COUNTED).map(([kind, word]) => [shots.filter((shot) => kindOf(shot) === kind).length, word]);
  return counts.filter(([count]) => count).map((pair) => pair.join(" ")).join(", ");
}

export const needsAttention = (shot) => ["failed", "refused", "side"].includes(kindOf(shot));

function causeOf({ quality }) {
  if (!quality || quality.gradable) return "";
  const criteria = quality.criteria.map((name) => CRITERIA[name] ?? name).join("; ");
  const text = [quality.causes.join(", "), criteria].filter(Boolean).join(": ") || "poor quality";
  return `${text[0].toUpperCase()}${text.slice(1).replaceAll("_", " ")}.`;
}

/** Drawn once each, however often the page is. */
const pictures = new Map();

function pictureOf(image, use) {
  const key = `${image} ${use}`;
  if (!pictures.has(key)) {
    const picture = make("img", { src: `/v1/images/${image}/feedback`, alt: "The image as it was received" });
    picture.addEventListener("error", () => pictures.delete(key));
    pictures.set(key, picture);
  }
  return pictures.get(key);
}

/** `actions` is what each button does, by its words. */
export function figureOf(shot, { image, advice, caption, actions }) {
  const [tone, word] = BADGES[kindOf(shot)];
  const buttons = Object.entries(actions).map(([words, onclick]) => make("button", { type: "button", onclick }, words));
  const details = make(
    "figcaption",
    {},
    make("strong", { className: `badge ${tone}` }, word),
    make("p", {}, causeOf(shot)),
    make("p", { className: "advice" }, advice ?? ""),
    make("small", {}, make("bdi", {}, shot.file), caption ? ` · ${caption}` : ""),
    make("div", { className: "row" }, ...buttons),
  );
  return make("figure", { className: "shot" }, ...(image ? [pictureOf(image, shot.state)] : []), details);
}
