// A patient's eyes, signed together. The next patient takes this one's place in the same document,
// which keeps the images that were loaded ahead.

import { call, leaveFor, make, onSubmit } from "./api.js";
import { dropDraft, valuesOf } from "./drafts.js";
import { ANSWERS, choose, gradeKeys, gradeOf, group, onKeys, requireShown, resumeDraft } from "./grade.js";
import { eyeUrl, offerMoves } from "./moving.js";
import { closeViewers, openViewers, preload } from "./viewer.js";

const OUTCOMES = { r: "refer", t: "retake", n: "no_referral" };
const CONFLICTS = ["visit_changed", "review_conflict", "not_found"];
const find = (selector) => document.querySelector(selector);
const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const forms = () => all("form.eye-review");
/** An eye whose review stands is signed again only if its form is opened. */
const toSign = () => forms().filter((form) => !form.closest("details:not([open])"));
const viewersOf = (form) => all(".this-visit .viewer", form.closest(".eye"));
/** The visits that this walk has shown. Some stay on the list once they are reviewed. */
const walked = new Set();
let current;

async function show(url, { news, push } = {}) {
  const page = new DOMParser().parseFromString(await call(url), "text/html");
  if (push) history.pushState(null, "", url);
  closeViewers();
  find("main").replaceChildren(...page.querySelector("main").childNodes);
  scrollTo(0, 0);
  if (news) find("#news").append(make("p", { className: "notice", role: "status" }, ...news));
  start();
}

/** The list is read afresh, since a colleague may be walking it too. */
async function whoIsNext() {
  const { list, at } = find("#sign").dataset;
  const query = new URLSearchParams(list);
  query.set("after", at);
  query.set("limit", 10);
  const page = await call(`/v1/worklist/patients?${query}`);
  const ahead = page.patients.filter((row) => !row.visits.some((v) => walked.has(`${row.date} ${v.eye_id}`)));
  const count = page.remaining - page.patients.length + ahead.length;
  const [row] = ahead;
  return {
    remaining: count ? `${page.more_remain ? "At least " : ""}${count} more after this patient` : "The last patient in this list",
    images: row?.visits.flatMap((visit) => visit.images.map((image) => image.image_id)) ?? [],
    url: row && `${eyeUrl(row.visits[0].eye_id, row.date)}&${new URLSearchParams({ list, at: row.place })}`,
  };
}

function positivesOf(form) {
  return all(".findings .choice", form).filter((choice) => choice.querySelector(":is([value=present], [value=suspicious]):checked"));
}

const inWords = (choice) => `${choice.querySelector("legend").textContent} ${choice.querySelector(":checked").value}`;

/** All that Save would sign, in sight wherever the page is scrolled to. */
function summarise() {
  if (!toSign().includes(current)) [current] = toSign();
  for (const form of forms()) form.closest(".eye").classList.toggle("current", form === current);
  const lines = toSign().map((form) => {
    const chosen = form.querySelector("[name=recommendation]:checked");
    const urgent = valuesOf(form).urgency === "urgent" ? ", urgent" : "";
    const outcome = make("span", { className: chosen ? `badge ${chosen.value}` : "muted" }, chosen ? chosen.parentNode.textContent + urgent : "not chosen");
    const found = positivesOf(form).map(inWords).join("; ");
    return make("li", { className: form === current ? "current" : "" }, `${form.dataset.name}: `, outcome, make("small", {}, found));
  });
  find("#summary").replaceChildren(...lines);
  find("#sign .primary").textContent = lines.length ? "Save and next" : "Next";
  find("#sign [value=stay]").hidden = !lines.length;
}

function nextEye() {
  const open = toSign();
  current = open[(open.indexOf(current) + 1) % open.length];
  summarise();
  if (current) viewersOf(current)[0]?.focus();
}

/** Whether to go on. No referral beside a disease is more often a slip than a decision. */
async function confirmFindings(form) {
  const values = valuesOf(form);
  const mild = (values["grade:diabetic_retinopathy"] || form.dataset.grade) === "mild";
  const found = positivesOf(form).filter((choice) => !(mild && choice === group(form, "finding:diabetic_retinopathy")));
  if (values.recommendation !== "no_referral" || !found.length) return true;
  const dialog = find("#question");
  dialog.querySelector("p").textContent = `${form.dataset.name}: you would sign “${found.map(inWords).join("; ")}”, and not refer.`;
  dialog.returnValue = "";
  dialog.showModal();
  await new Promise((done) => dialog.addEventListener("close", done, { once: true }));
  if (dialog.returnValue === "absent") for (const choice of found) choose(choice, "absent");
  return Boolean(dialog.returnValue);
}

function reviewOf(form) {
  const { recommendation, note, fellow_eye_note } = valuesOf(form);
  return { ...gradeOf(form), recommendation, note, fellow_eye_note, replaces: Number(form.dataset.replaces) };
}

/** Gives the signed eyes' new reports. */
async function send(signing) {
  const { patient, date } = find("#sign").dataset;
  if (patient && signing.length === forms().length) {
    const eyes = Object.fromEntries(signing.map((form) => [form.dataset.eye, reviewOf(form)]));
    const answer = await call(patient, { date, eyes });
    signing.forEach(dropDraft);
    return [answer.eyes.right, answer.eyes.left, ...answer.other_eyes].filter(Boolean);
  }
  const reports = [];
  for (const form of signing) {
    reports.push(await call(form.dataset.url, { ...reviewOf(form), date }));
    dropDraft(form);
  }
  return reports;
}

async function save(_, button) {
  const signing = toSign();
  for (const form of signing) {
    if (!form.reportValidity()) throw new Error(`${form.dataset.name}: choose a recommendation.`);
    requireShown(viewersOf(form), ({ dataset }) => {
      if (!gradeOf(form).gradable[dataset.image]) return;
      throw new Error(`${dataset.name} did not load, so it cannot be signed as good. Reload the page, or mark it poor.`);
    });
  }
  for (const form of signing) if (!(await confirmFindings(form))) return;
  let reports;
  try {
    reports = signing.length ? await send(signing) : [];
  } catch (error) {
    if (!CONFLICTS.includes(error.cause?.code)) throw error;
    return show(location.href, { news: ["Not saved: this patient's record has changed. Look at what is new, then save again."] });
  }
  if (reports.some((report) => report.state === "open")) {
    return show(location.href, { news: ["Saved, but a finding came in meanwhile that you had not been shown. Review it too."] });
  }
  const news = signing.length ? [`Saved the review of ${find("h1").textContent}.`] : null;
  if (button?.value === "stay") return show(location.href, { news });
  const { url } = await whoIsNext();
  await (url ? show(url, { news, push: true }) : leaveFor(find("#back").href));
}

function start() {
  const bar = find("#sign");
  openViewers();
  offerMoves((news) => show(location.href, { news }));
  onSubmit(bar, save);
  for (const form of forms()) {
    const eye = form.closest(".eye");
    walked.add(form.dataset.draft);
    const folded = form.closest("details");
    if (resumeDraft(form, eye.querySelector(".notices")) && folded) folded.open = true;
    folded?.addEventListener("toggle", () => (folded.open || dropDraft(form), summarise()));
    form.addEventListener("input", summarise);
    form.addEventListener("submit", (event) => event.preventDefault());
    eye.addEventListener("focusin", () => ((current = form), summarise()));
  }
  summarise();
  if (current) viewersOf(current)[0]?.focus({ preventScroll: true });
  // Only a convenience: Save asks again, and says if that fails.
  whoIsNext().then(
    ({ remaining, images }) => {
      bar.querySelector("#remaining").textContent = remaining;
      if (bar.isConnected) preload(images);
    },
    () => {},
  );
}

onKeys(({ target }) => {
  const submit = { enter: () => find("#sign").requestSubmit() };
  if (!current) return { ...gradeKeys(make("form", {})), ...submit };
  const keys = (table, act) => Object.fromEntries(Object.entries(table).map(([key, value]) => [key, () => act(value)]));
  return {
    ...gradeKeys(current),
    ...keys(ANSWERS, (value) => choose(target.closest(".findings .choice"), value)),
    ...keys(OUTCOMES, (value) => {
      choose(group(current, "recommendation"), value);
      if (current !== toSign().at(-1)) nextEye();
    }),
    e: nextEye,
    f: () => current.querySelector(".findings :checked")?.focus(),
    ...submit,
  };
});

addEventListener("popstate", () => location.hash === "#main" || location.reload());
start();
