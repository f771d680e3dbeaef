import { attempt, call, leaveFor, onSubmit } from "./api.js";
import { dropDraft } from "./drafts.js";
import { ANSWERS, choose, gradeKeys, gradeOf, onKeys, requireShown, resumeDraft } from "./grade.js";
import { openViewers } from "./viewer.js";

const form = document.querySelector("#grade");
const address = `/v1/grading/${form.dataset.case}`;
const diseases = [...form.querySelectorAll(".findings .choice")];
const viewers = [...document.querySelectorAll(".viewer")];
let current;

function goTo(index) {
  current = index;
  diseases.forEach((disease, at) => disease.classList.toggle("current", at === index));
}

function answer(disease, value) {
  choose(disease, value);
  disease?.scrollIntoView({ block: "nearest" });
}

/** A grade is final, so Enter saves only a form that is in sight. */
function saveInSight() {
  const { top, bottom } = form.querySelector(".findings").getBoundingClientRect();
  if (top >= -1 && bottom <= innerHeight + 1) form.requestSubmit();
  else form.querySelector(".findings").scrollIntoView({ block: "center" });
}

async function goOn() {
  dropDraft(form);
  history.replaceState(null, "");
  await leaveFor("/grading");
}

const skip = () => attempt(form, () => call(`${address}/skip`, {}).then(goOn));

onSubmit(form, async () => {
  requireShown(viewers, ({ dataset }) => {
    throw new Error(`${dataset.name} did not load, so it cannot be graded. Reload the page, or skip.`);
  });
  await call(address, gradeOf(form)).catch((error) => {
    const code = error.cause?.code;
    if (code === "visit_changed") return leaveFor("/grading");
    if (code === "not_blind") error.message += " Press Skip.";
    if (code !== "already_graded" && code !== "not_found") throw error;
  });
  await goOn();
});

onKeys(() => ({
  ...gradeKeys(form),
  ...Object.fromEntries(Object.entries(ANSWERS).map(([key, value]) => [key, () => answer(diseases[current], value)])),
  n: () => diseases.forEach((disease) => answer(disease, "absent")),
  k: skip,
  enter: saveInSight,
}));

form.addEventListener("keydown", (event) => {
  if (!event.key.startsWith("Arrow")) return;
  event.preventDefault();
  viewers[0].focus({ preventScroll: true });
});
form.querySelector("#skip").addEventListener("click", skip);
diseases.forEach((disease, index) => {
  disease.addEventListener("focusin", () => goTo(index));
  disease.addEventListener("input", () => goTo(index + 1));
});

openViewers();
resumeDraft(form, form.querySelector(".notices"));
goTo(0);
viewers[0].focus({ preventScroll: true });
