// Coming back to the list finds the same place, though the patient who was there may have left it.

import { draft } from "./drafts.js";

const rows = [...document.querySelectorAll(".patients > li > a")];
const place = draft("place", document.querySelector("#worklist").dataset.query);

rows.forEach((row, index) => row.addEventListener("click", () => place.write({ index, top: scrollY })));

const last = place.read();
place.drop();
if (last) {
  history.scrollRestoration = "manual";
  scrollTo(0, last.top);
  rows[Math.min(last.index, rows.length - 1)]?.focus();
}
