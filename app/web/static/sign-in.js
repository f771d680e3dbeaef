import { attempt, once, onSubmit } from "./api.js";

const form = document.querySelector("#sign-in");

async function signIn(credentials) {
  await once("/sign-in", credentials);
  const next = new URL(new URLSearchParams(location.search).get("next") ?? "/", location.origin);
  location.replace(next.origin === location.origin ? next : "/");
}

// A link's code is in the fragment, which reaches no log.
function followLink() {
  const code = location.hash.slice(1);
  if (!code) return;
  history.replaceState(null, "", location.pathname);
  attempt(form, () => signIn({ code }));
}

onSubmit(form, (fields) => signIn({ key: fields.get("key") }));
addEventListener("hashchange", followLink);
followLink();
