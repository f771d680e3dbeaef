// Calls to the service, and forms that make them. A call outlives the session that began it.

export const meta = (name) => document.querySelector(`meta[name=${name}]`);
const WORDS = JSON.parse(meta("words").content);
const FIELDS = new RegExp(`\\b(${Object.keys(WORDS).join("|")})\\b`, "g");
const UNREACHABLE = "The service cannot be reached. What you entered is still here: try again.";

/** A refusal names the API's fields. This names what the user sees. */
export function plainly(text) {
  return text.replace(FIELDS, (name) => WORDS[name]).replace(/^(day|side|patient id|eye id)\b/, "The $1");
}

export const make = (tag, properties, ...children) => {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
};

/** One try. A refusal is thrown, with its problem details as the cause. */
export async function once(url, body) {
  const headers = { "X-CSRF-Token": meta("csrf-token").content };
  if (body && !(body instanceof FormData)) {
    headers["Content-Type"] = "application/json";
    body = JSON.stringify(body);
  }
  const response = await fetch(url, { method: body ? "POST" : "GET", headers, body }).catch(() => {
    throw new Error(UNREACHABLE);
  });
  if (response.redirected) throw new Error("Your session has ended.", { cause: { code: "unauthorized" } });
  const json = response.status !== 204 && response.headers.get("Content-Type")?.includes("json");
  const answer = await (json ? response.json() : response.text());
  if (response.ok) return answer;
  throw new Error(answer.detail ? plainly(answer.detail) : UNREACHABLE, { cause: answer });
}

/** GET, or POST a body of JSON or FormData. If the session has ended, it waits for another. */
export async function call(url, body) {
  try {
    return await once(url, body);
  } catch (error) {
    const code = error.cause?.code;
    // An upload that is refused before its end looks like a broken connection.
    const cutOff = !code && body instanceof FormData && (await signedOut());
    if (!(cutOff || code === "unauthorized" || code === "stale_page")) throw error;
  }
  await (resuming ??= resume().finally(() => (resuming = null)));
  return once(url, body);
}

let resuming;
const signedOut = () => once("/session").then(() => false, (error) => error.cause?.code === "unauthorized");
const again = document.querySelector("#sign-in-again");

async function resume() {
  if (await signedOut()) {
    again.returnValue = "";
    again.showModal();
    await new Promise((done) => again.addEventListener("close", done, { once: true }));
    if (!again.returnValue) throw new Error("You are signed out. Try again, and give your key.");
  }
  const { who, csrf } = await once("/session");
  // One person's work is never sent in another's name.
  if (who !== meta("who").content) await leaveFor("/");
  meta("csrf-token").content = csrf;
}

/** It never resolves, so a form stays busy until the next page has replaced it. */
export function leaveFor(url) {
  location.assign(url);
  return new Promise(() => {});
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

onSubmit(again?.querySelector("form"), async (fields) => {
  await once("/sign-in", { key: fields.get("key") });
  again.querySelector("form").reset();
  again.close("signed in");
});

onSubmit(document.querySelector("#sign-out"), async () => {
  const csrf = await once("/session").then(
    (session) => session.csrf,
    (error) => {
      if (error.cause?.code !== "unauthorized") throw error;
    },
  );
  if (csrf) {
    meta("csrf-token").content = csrf;
    await once("/sign-out", {});
  }
  sessionStorage.clear();
  location.replace("/sign-in");
});

addEventListener("click", ({ target }) => target.closest("[data-close]")?.closest("dialog").close());
// A page that the browser kept whole for its Back button shows the record as it was.
addEventListener("pageshow", (event) => event.persisted && location.reload());
