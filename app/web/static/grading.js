import { gradeOf, onSubmit, post } from "./api.js";
import "./viewer.js";

const ANSWERS = { a: "absent", s: "suspicious", p: "present", c: "unknown" };

const form = document.querySelector("#grade");
const save = form.querySelector("button");
const diseases = [...form.querySelectorAll(":scope > .choice")];
const images = [...form.querySelectorAll(".qualities .choice")];
let current = 0;

function goTo(index) {
  current = index;
  diseases.forEach((disease, at) => disease.classList.toggle("current", at === index));
}

function answer(disease, value) {
  disease.querySelector(`[value=${value}]`).checked = true;
  goTo(diseases.indexOf(disease) + 1);
  (diseases[current]?.querySelector("input") ?? save).focus({ preventScroll: true });
}

diseases.forEach((disease, index) => disease.addEventListener("focusin", () => goTo(index)));
goTo(0);

addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.repeat) return;
  if (event.target.closest("select")) return;
  const key = event.key.toLowerCase();
  if (Object.hasOwn(ANSWERS, key) && diseases[current]) answer(diseases[current], ANSWERS[key]);
  else if (key === "n") diseases.forEach((disease) => answer(disease, "absent"));
  else if (images[key - 1]) images[key - 1].querySelector("input:not(:checked)").checked = true;
  else if (key === "enter" && !event.target.closest("a, button")) form.requestSubmit();
  else return;
  event.preventDefault();
});

onSubmit(form, async (fields) => {
  await post(`/v1/grading/${form.dataset.case}`, gradeOf(fields));
  // The form stays busy until the next case replaces it, so that no key grades this one twice.
  location.replace("/grading");
  await new Promise(() => {});
});
