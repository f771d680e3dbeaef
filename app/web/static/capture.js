import { onSubmit, post } from "./api.js";

const form = document.querySelector("#capture");
const sample = document.querySelector("#sample");
const verdicts = document.querySelector("#verdicts");
const chosen = document.querySelector("#chosen");
const picker = form.elements.image;
const hint = chosen.textContent;

const BADGES = {
  screened: ["good", "Good"],
  ungradable: ["retake", "Retake"],
  rejected: ["refused", "Not accepted"],
};
const CRITERIA = {
  fundus_obscured: "over a third of the retina is hidden",
  macula_unclear: "the macula is unclear",
  disc_unclear: "the optic disc is unclear",
};
/** The reasons that a photographer can act on. Findings are for a clinician to tell. */
const WARNINGS = ["repeatedly_ungradable", "side_mismatch", "sides_disagree"];

const copyOf = (id) => document.getElementById(id).content.firstElementChild.cloneNode(true);

function describeFiles() {
  chosen.textContent = [...picker.files].map((file) => file.name).join(", ") || hint;
}

function causeOf({ quality }) {
  if (!quality || quality.gradable) return "";
  const criteria = quality.criteria.map((name) => CRITERIA[name] ?? name).join("; ");
  const text = [quality.causes.join(", "), criteria].filter(Boolean).join(": ") || "poor quality";
  return `${text[0].toUpperCase()}${text.slice(1).replaceAll("_", " ")}.`;
}

function shotOf(image) {
  const shot = copyOf("shot");
  const [kind, word] = BADGES[image.status];
  const say = (selector, text) => (shot.querySelector(selector).textContent = text);
  shot.querySelector(".badge").classList.add(kind);
  say(".badge", word);
  say(".cause", causeOf(image));
  say(".advice", image.error?.message ?? image.quality.advice ?? "");
  say(".file", image.file + (image.duplicate ? " · sent before, and counted once" : ""));
  const picture = shot.querySelector("img");
  picture.addEventListener("error", () => picture.remove());
  if (image.image_id) picture.src = `/v1/images/${image.image_id}/feedback`;
  else picture.remove();
  return shot;
}

function show({ images, eyes = [] }) {
  const batch = copyOf("batch");
  const names = eyes.map((eye) => eye.eye_id + (eye.laterality ? `, ${eye.laterality} eye` : ""));
  const nothingNew = images.some((image) => image.image_id) ? "Already on record" : "Nothing was kept";
  batch.querySelector("h2").textContent = names.join("; ") || nothingNew;
  const link = batch.querySelector(".report");
  if (link && eyes.length === 1) {
    link.href = `/eyes/${encodeURIComponent(eyes[0].eye_id)}?date=${eyes[0].visit.date}`;
    link.hidden = false;
  }
  const shots = batch.querySelector(".shots");
  for (const { code, message } of eyes.flatMap((eye) => eye.reasons)) {
    if (!WARNINGS.includes(code)) continue;
    const notice = { className: "notice", textContent: message };
    shots.before(Object.assign(document.createElement("p"), notice));
  }
  shots.append(...images.map(shotOf));
  sample.hidden = true;
  verdicts.prepend(batch);
  batch.scrollIntoView({ block: "nearest" });
}

async function screen(fields) {
  const receipt = await post("/v1/screen", fields).catch((error) => {
    if (error.cause?.code === "missing_eye") throw new Error("Give the patient's id and the side.");
    if (!error.cause?.images) throw error;
    return error.cause;
  });
  show(receipt);
}

onSubmit(form, async (fields) => {
  await screen(fields);
  picker.value = "";
  describeFiles();
});

onSubmit(sample, async (fields) => {
  fields.set("image", await (await fetch("/sample.jpg")).blob(), "sample.jpg");
  fields.set("eye_id", sample.dataset.eye);
  await screen(fields);
});

picker.addEventListener("change", describeFiles);
form.addEventListener("reset", () => {
  verdicts.replaceChildren();
  sample.hidden = false;
  chosen.textContent = hint;
  form.querySelector("[role=alert]").textContent = "";
  form.elements.patient_id.focus();
});

// The whole page takes a drop: a near miss would otherwise open the file in its place.
addEventListener("dragover", (event) => event.preventDefault());
addEventListener("drop", (event) => {
  if (!event.dataTransfer.files.length) return;
  event.preventDefault();
  picker.files = event.dataTransfer.files;
  describeFiles();
});
