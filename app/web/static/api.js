// Calls to the service, and forms that make them.

/** Send JSON or a FormData. A refusal is thrown, with its problem details as the cause. */
export async function post(url, body) {
  const headers = { "X-CSRF-Token": document.querySelector("meta[name=csrf-token]").content };
  if (!(body instanceof FormData)) {
    headers["Content-Type"] = "application/json";
    body = JSON.stringify(body);
  }
  const response = await fetch(url, { method: "POST", headers, body }).catch(() => {
    throw new Error("The service cannot be reached. What you entered is still here: try again.");
  });
  const answer = await response.json().catch(() => null);
  if (response.ok) return answer;
  throw new Error(answer?.detail ?? `The service answered ${response.status}.`, { cause: answer });
}

/** Run one task at a time for a form, and show in the form why it failed. */
export async function attempt(form, task) {
  if (form.ariaBusy === "true") return;
  const alert = form.querySelector("[role=alert]");
  form.ariaBusy = "true";
  alert.textContent = "";
  try {
    await task();
  } catch (error) {
    alert.textContent = error.message;
  } finally {
    form.ariaBusy = "false";
  }
}

export function onSubmit(form, task) {
  form?.addEventListener("submit", (event) => {
    event.preventDefault();
    attempt(form, () => task(new FormData(form), event.submitter));
  });
}

/** What the forms of a review and of a blind grade share. */
export function gradeOf(fields) {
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

onSubmit(document.querySelector("#sign-out"), async () => {
  await post("/sign-out", {}).catch((error) => {
    if (error.cause?.code !== "unauthorized") throw error;
  });
  location.replace("/sign-in");
});
