// What the forms of a review and of a blind grade share: their fields, keys and images.

import { make } from "./api.js";
import { keepDraft } from "./drafts.js";
import { viewerKeys } from "./viewer.js";

export const ANSWERS = { a: "absent", s: "suspicious", p: "present", c: "unknown" };

export function gradeOf(form) {
  const fields = new FormData(form);
  const named = (prefix, read) =>
    Object.fromEntries(
      [...fields]
        .filter(([name]) => name.startsWith(prefix))
        .map(([name, value]) => [name.slice(prefix.length), read(value)]),
    );
  return {
    findings: named("finding:", (value) => (value === "unknown" ? null : value)),
    gradable: named("gradable:", (value) => value === "good"),
    grades: named("grade:", (value) => value || null),
    urgency: fields.get("urgency") || null,
  };
}

export const group = (form, name) => form.querySelector(`[name="${name}"]`)?.closest(".choice");

/** As a click would, and with no group it does nothing. */
export function choose(choice, value) {
  const input = choice?.querySelector(`[value="${value}"]`);
  if (!input) return;
  input.checked = true;
  input.dispatchEvent(new Event("input", { bubbles: true }));
}

/** Choose the next option, in sight. */
export function cycle(choice) {
  if (!choice) return;
  const inputs = [...choice.querySelectorAll("input")];
  choose(choice, inputs[(inputs.findIndex((input) => input.checked) + 1) % inputs.length].value);
  choice.scrollIntoView({ block: "nearest" });
}

/** The keys that both forms take. */
export function gradeKeys(form) {
  const images = [...form.querySelectorAll(".qualities .choice")];
  return {
    ...Object.fromEntries(images.map((image) => [image.dataset.number, () => cycle(image)])),
    ...viewerKeys(cycle),
    g: () => cycle(group(form, "grade:diabetic_retinopathy")),
    u: () => cycle(group(form, "urgency")),
  };
}

/** `keys` gives what each key does now. None acts while someone types, or a dialog is open. */
export function onKeys(keys) {
  addEventListener("keydown", (event) => {
    const { target, altKey, repeat } = event;
    const key = event.key.toLowerCase();
    if (altKey || document.querySelector("dialog[open]")) return;
    const control = event.ctrlKey || event.metaKey;
    const typing = target.closest("textarea, input:not([type=radio], [type=range], [type=checkbox])");
    const pressing = key === "enter" && target.closest("a, button, summary");
    const actions = keys(event);
    if ((control ? key !== "enter" : typing || pressing) || !Object.hasOwn(actions, key)) return;
    event.preventDefault();
    if (!repeat) actions[key]();
  });
}

// After a click on an answer, the arrows pan the image. They would otherwise change the answer.
addEventListener("pointerup", ({ target }) => {
  if (!target.matches("[type=radio]") || target.closest("dialog")) return;
  const viewer = (target.closest(".eye") ?? document).querySelector(".viewer");
  setTimeout(() => viewer?.focus({ preventScroll: true }));
});

/** Refuse to go on while an image has not been on the screen. */
export function requireShown(viewers, ifBroken) {
  for (const viewer of viewers) {
    const { state, name } = viewer.dataset;
    if (state === "broken") ifBroken(viewer);
    else if (state !== "loaded") throw new Error(`${name} is still loading. Look at it, then save.`);
    else if (!viewer.dataset.seen) {
      viewer.scrollIntoView({ block: "center" });
      throw new Error(`${name} had not been on the screen. Look at it, then save.`);
    }
  }
}

/** Bring back the form's draft, and say in `notices` what has changed since it was written. */
export function resumeDraft(form, notices) {
  const before = keepDraft(form);
  if (!before) return false;
  const now = JSON.parse(form.dataset.record);
  const lacking = (some, others) => Object.keys(some).filter((key) => !Object.hasOwn(others, key));
  const [was, is] = [before.evidence, now.evidence];
  const changes = [
    ...lacking(is.images, was.images).map((id) => `Image ${is.images[id]} has arrived.`),
    ...lacking(was.images, is.images).map((id) => `Image ${was.images[id]} was moved or withdrawn.`),
    ...is.raised.filter((text) => !was.raised.includes(text)),
    ...(now.review === before.review ? [] : [now.review]),
  ];
  const text = changes.length ? ["Since you began:", ...changes, "Your draft is kept."] : ["Your draft is kept. It is not saved yet."];
  notices.append(make("p", { className: "notice", role: "status" }, text.join(" ")));
  if (changes.length) notices.scrollIntoView({ block: "center" });
  return true;
}
