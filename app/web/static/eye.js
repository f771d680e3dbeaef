import { gradeOf, onSubmit, post } from "./api.js";
import { showMap } from "./viewer.js";

const review = document.querySelector("#review");
const dialog = document.querySelector("#correction");
const correction = dialog.querySelector("form");

function reload() {
  history.scrollRestoration = "manual";
  scrollTo(0, 0);
  location.reload();
}

document.querySelector("#heatmap")?.addEventListener("change", ({ target }) => {
  showMap(target.value);
  document.querySelector("#legend").hidden = !target.value;
});

onSubmit(review, async (fields) => {
  await post(review.dataset.url, {
    ...gradeOf(fields),
    date: review.dataset.date,
    replaces: Number(review.dataset.replaces),
    recommendation: fields.get("recommendation"),
    note: fields.get("note"),
    fellow_eye_note: fields.get("fellow_eye_note"),
  });
  reload();
});

for (const button of document.querySelectorAll("[data-correct]")) {
  button.addEventListener("click", () => {
    const { correct, file, eye } = button.dataset;
    correction.reset();
    correction.dataset.image = correct;
    correction.elements.eye_id.value = eye ?? "";
    correction.querySelector("[value=withdraw]").hidden = Boolean(eye);
    correction.querySelector("[role=alert]").textContent = "";
    correction.querySelector("h2 bdi").textContent = file;
    dialog.showModal();
  });
}
document.querySelector("#cancel").addEventListener("click", () => dialog.close());

onSubmit(correction, async (fields, { value: action }) => {
  const body = action === "move" ? Object.fromEntries(fields) : { reason: fields.get("reason") };
  await post(`/v1/images/${correction.dataset.image}/${action}`, {
    ...body,
    from_eye_id: correction.dataset.eye,
  });
  reload();
});
