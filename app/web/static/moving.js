// "Wrong eye?": the destination is shown before an image goes there, and named after.

import { call, make, onSubmit } from "./api.js";
import { valuesOf } from "./drafts.js";

export const eyeUrl = (eye, day) => `/eyes/${encodeURIComponent(eye)}?date=${day}`;

function describe(to) {
  const known = [to.name, to.birth_date && `born ${to.birth_date}`].filter(Boolean).join(", ");
  const eye = to.patient_id
    ? `${to.eye_id}, ${to.laterality ? `the ${to.laterality}` : "an"} eye of patient ${to.patient_id}`
    : `${to.eye_id}, an eye of no known patient`;
  const standing = to.new_patient
    ? "No such patient is on record: this makes a new one. Check the id."
    : `${to.new_eye ? "This makes a new eye. " : ""}${to.last_visit ? `Last photographed on ${to.last_visit}.` : "It has no visit."}`;
  return `It will go to ${eye}${known && ` (${known})`}. ${standing}`;
}

/** `done` is given what to tell the user. */
export function offerMoves(done) {
  const dialog = document.querySelector("#correction");
  const form = dialog.querySelector("form");
  const preview = form.querySelector(".notice");
  let image, checked;

  function show(to) {
    checked = to;
    preview.hidden = !to;
    preview.textContent = to ? describe(to) : "";
    form.querySelector("[value=move]").textContent = to ? `Move to ${to.eye_id}` : "Check where it goes";
  }

  for (const button of document.querySelectorAll("[data-correct]")) {
    button.addEventListener("click", () => {
      image = button.dataset;
      form.reset();
      form.elements[image.withdrawn ? "eye_id" : "patient_id"].value = image.withdrawn ? image.eye : image.patient;
      form.querySelector("[value=withdraw]").hidden = Boolean(image.withdrawn);
      form.querySelector("[role=alert]").textContent = "";
      form.querySelector("h2 bdi").textContent = image.file;
      show(null);
      dialog.showModal();
    });
  }
  form.addEventListener("input", ({ target }) => target.name === "reason" || show(null));

  const eyeOf = ({ reason, ...eye }) => eye;
  onSubmit(form, async (fields, { value: action }) => {
    const address = `/v1/images/${image.correct}`;
    const eye = eyeOf(valuesOf(form));
    const why = { reason: fields.get("reason"), from_eye_id: image.eye };
    if (action === "withdraw") {
      await call(`${address}/withdraw`, why);
      return done([`${image.file} was withdrawn. The history below can bring it back.`]);
    }
    if (!checked) {
      const to = await call(`${address}/destination?${new URLSearchParams(eye)}`);
      return show(JSON.stringify(eye) === JSON.stringify(eyeOf(valuesOf(form))) ? to : null);
    }
    const { destination } = await call(`${address}/move`, { ...eye, ...why });
    const link = make("a", { href: eyeUrl(destination.eye_id, destination.visit.date) }, destination.eye_id);
    await done([`${image.file} is now filed under `, link, "."]);
  });
}
