// Unsaved work. It belongs to one person and one tab, and goes when they sign out or close it.

import { meta } from "./api.js";

export function draft(...name) {
  const key = JSON.stringify([meta("who").content, ...name]);
  return {
    read: () => JSON.parse(sessionStorage.getItem(key)),
    write: (value) => sessionStorage.setItem(key, JSON.stringify(value)),
    drop: () => sessionStorage.removeItem(key),
  };
}

export const valuesOf = (form) => Object.fromEntries(new FormData(form));

export function fill(form, values) {
  for (const field of form.elements) {
    if (!Object.hasOwn(values, field.name)) continue;
    if (field.type === "radio") field.checked = field.value === values[field.name];
    else field.value = values[field.name];
  }
}

/**
 * Keep what is entered in a grade's form. Returns the record as its draft last saw it, if it has one.
 * Once the evidence has changed, an answer that was only filled in for the user follows the new.
 */
export function keepDraft(form) {
  const kept = draft("grade", form.dataset.draft);
  const record = JSON.parse(form.dataset.record);
  const before = kept.read();
  const chosen = new Set(before?.chosen);
  if (before) {
    const same = JSON.stringify(before.record.evidence) === JSON.stringify(record.evidence);
    fill(form, Object.fromEntries(Object.entries(before.values).filter(([name]) => same || chosen.has(name))));
  }
  form.addEventListener("input", ({ target }) => {
    kept.write({ record, values: valuesOf(form), chosen: [...chosen.add(target.name)] });
  });
  return before?.record;
}

export const dropDraft = (form) => draft("grade", form.dataset.draft).drop();
