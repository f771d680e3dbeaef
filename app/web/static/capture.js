// One patient's two eyes, and the station's day beside them. What is on record comes from the service.

import { attempt, call, make, onSubmit } from "./api.js";
import { draft, fill, valuesOf } from "./drafts.js";
import { dayInWords, figureOf, needsAttention, summaryOf } from "./shots.js";
import { enqueue, forget, hasFile, idOf, onUploads, retry, uploads } from "./uploads.js";

const form = document.querySelector("#capture");
const { patient_id: patient, captured_at: day } = form.elements;
const dialog = document.querySelector("#correction");
const correction = dialog.querySelector("form");
const kept = draft("capture");
const OTHER = { left: "right", right: "left" };

/** `turn` counts patients. `named` holds this turn's images that no id was typed for. */
const state = kept.read() ?? { values: {}, turn: 0, named: [], dayIsFor: "" };
let record = { today: form.dataset.today, images: [] };
let reading = 0;

const plain = (id) => (id ?? "").normalize("NFKC").trim();
const whose = (shot) => plain(shot.fields ? shot.fields.patient_id : (shot.patient_id ?? shot.eye_id));
const sideOf = (shot) => (shot.fields ?? shot).laterality ?? "";

function isShown(shot) {
  if (plain(patient.value)) return whose(shot) === plain(patient.value);
  // An upload with no id has nowhere else to show that it failed.
  return shot.fields ? !whose(shot) && (shot.turn === state.turn || needsAttention(shot)) : state.named.includes(shot.image_id);
}

async function refresh() {
  const asked = ++reading;
  const answer = await call("/v1/captures");
  if (asked === reading) record = answer;
  draw();
}

async function move(image, to) {
  await call(`/v1/captures/${image.image_id}/move`, { ...to, from_eye_id: image.eye_id, reason: "Corrected at the station." });
  await refresh();
}

function ofImage(image) {
  const actions = {};
  const other = OTHER[image.laterality];
  if (!image.reviewed) {
    if (other && image.patient_id) {
      actions[`Move to the ${other} eye`] = () => attempt(form, () => move(image, { patient_id: image.patient_id, laterality: other }));
    }
    actions["Wrong patient or day?"] = () => {
      correction.reset();
      correction.querySelector("[role=alert]").textContent = "";
      fill(correction, { patient_id: image.patient_id ?? "", laterality: image.laterality, date: image.date });
      correction.image = image;
      dialog.showModal();
    };
  }
  const caption = [
    plain(patient.value) ? "" : image.eye_id,
    image.date === record.today ? "" : `taken on ${dayInWords(image.date)}`,
    image.reviewed ? "reviewed, so only a clinician can move it" : "",
  ];
  const advice = [image.other_side && `This looks like a ${image.other_side} eye.`, image.quality?.advice];
  const figure = figureOf(image, { image: image.image_id, advice: advice.filter(Boolean).join(" "), caption: caption.filter(Boolean).join(" · "), actions });
  if (form.dataset.reports) {
    const href = `/eyes/${encodeURIComponent(image.eye_id)}?date=${image.date}`;
    figure.querySelector(".row").append(make("a", { href }, "Open the report"));
  }
  return figure;
}

function ofUpload(upload) {
  const { fields, code } = upload;
  const filed = code === "duplicate_conflict" && record.images.find((image) => image.image_id === idOf(upload));
  const actions = {};
  let advice = upload.message;
  if (filed && !filed.reviewed) {
    advice = `You sent this picture for ${filed.eye_id}.`;
    actions["Move it here"] = () =>
      attempt(form, async () => {
        await move(filed, { patient_id: fields.patient_id, laterality: fields.laterality, date: fields.captured_at || null });
        forget(upload);
        draw();
      });
  } else if (code === "duplicate_conflict") advice += " If it is filed wrongly, ask a clinician to move it.";
  else if (code === "missing_eye") advice = fields.patient_id ? "Say which eye this is." : "Type the patient's id, then choose it again.";
  if (hasFile(upload) && code === "missing_eye" && fields.patient_id) {
    for (const side of ["right", "left"]) actions[`Send as the ${side} eye`] = () => ((fields.laterality = side), retry(upload));
  } else if (hasFile(upload) && upload.state === "failed") actions["Send again"] = () => retry(upload);
  if (upload.state !== "waiting") actions.Dismiss = () => (forget(upload), draw());
  return figureOf(upload, { image: filed?.image_id, advice, actions });
}

function draw() {
  kept.write({ ...state, values: valuesOf(form) });
  const shots = [...uploads.toReversed(), ...record.images];
  const shown = shots.filter(isShown);
  for (const eye of document.querySelectorAll("[data-side]")) {
    const own = shown.filter((shot) => sideOf(shot) === eye.dataset.side);
    const warnings = new Set(own.flatMap((shot) => shot.warnings ?? []).map((warning) => warning.message));
    eye.querySelector(".notices").replaceChildren(...[...warnings].map((text) => make("p", { className: "notice" }, text)));
    eye.querySelector(".shots").replaceChildren(...own.map((shot) => (shot.fields ? ofUpload : ofImage)(shot)));
    eye.querySelector(".count").textContent = summaryOf(own) || "No image yet";
    eye.hidden = !eye.dataset.side && !own.length;
  }
  document.querySelector("#summary").textContent = summaryOf(shown);
  const other = day.value && day.value !== record.today;
  document.querySelector("#day").className = other ? "notice" : "muted";
  document.querySelector("#day").textContent = day.value
    ? `This patient's images are filed under ${dayInWords(day.value)}.`
    : `Images are filed under today, ${dayInWords(record.today)}, unless a file has its own date.`;
  day.max = record.today;
  drawToday(shots);
}

function drawToday(shots) {
  const rows = [...Map.groupBy(shots, whose)].map(([id, own]) => {
    const lacking = Object.keys(OTHER).filter((side) => !own.some((shot) => sideOf(shot) === side));
    const words = [summaryOf(own), lacking.length === 1 && `no ${lacking} eye`].filter(Boolean).join("; ");
    const open = () => turnTo(own.some((shot) => shot.fields || shot.patient_id) ? id : "", own);
    const button = make("button", { type: "button", onclick: open }, make("bdi", {}, id || "No id"), make("small", {}, words));
    button.classList.toggle("refused", own.some(needsAttention));
    if (id && id === plain(patient.value)) button.ariaCurrent = "true";
    return make("li", {}, button);
  });
  document.querySelector("#today ul").replaceChildren(...rows);
  document.querySelector("#sample").hidden = rows.length > 0;
}

function turnTo(id, shots = []) {
  Object.assign(state, { turn: state.turn + 1, named: shots.map((shot) => shot.image_id), dayIsFor: "" });
  fill(form, { patient_id: id, captured_at: "" });
  form.querySelector("[role=alert]").textContent = "";
  draw();
  patient.focus();
}

function send(files, laterality) {
  if (!form.reportValidity()) return;
  if (day.value) state.dayIsFor = plain(patient.value) || "an unnamed patient";
  // Choosing a file again takes the place of its refusal.
  for (const old of uploads.filter((each) => each.state !== "waiting" && (!whose(each) || isShown(each)))) {
    if (files.some((file) => old.mark === `${file.size} ${file.name}`)) forget(old);
  }
  for (const file of files) enqueue(file, { ...valuesOf(form), laterality }, state.turn);
}

onUploads(async (upload, image) => {
  if (!upload) return draw();
  if (upload.turn === state.turn && !whose(upload)) state.named.push(image);
  await refresh();
});

// A day belongs to one patient: it goes as soon as another id is typed.
patient.addEventListener("input", () => {
  if (state.dayIsFor) day.value = state.dayIsFor = "";
});
form.addEventListener("change", () => (state.dayIsFor = day.value ? plain(patient.value) : ""));
form.addEventListener("input", draw);
form.addEventListener("submit", (event) => event.preventDefault());
document.querySelector("#next").addEventListener("click", () => turnTo(""));

for (const picker of document.querySelectorAll("[type=file]")) {
  picker.addEventListener("change", () => {
    send([...picker.files], picker.closest("[data-side]").dataset.side);
    picker.value = "";
  });
}
// The whole page takes a drop: a near miss would otherwise open the file in its place.
addEventListener("dragover", (event) => event.preventDefault());
addEventListener("drop", (event) => {
  if (!event.dataTransfer.files.length) return;
  event.preventDefault();
  send([...event.dataTransfer.files], event.target.closest("[data-side]")?.dataset.side ?? "");
});

onSubmit(correction, async () => {
  await move(correction.image, valuesOf(correction));
  dialog.close();
});

onSubmit(document.querySelector("#sample"), async (_, button) => {
  const file = new File([await (await fetch("/sample.jpg")).blob()], "sample.jpg");
  turnTo("");
  enqueue(file, { eye_id: button.value }, state.turn);
});

fill(form, state.values);
draw();
attempt(form, refresh);
