// The queue of images to send. Each carries the patient, side and day that it was chosen for.

import { call, plainly } from "./api.js";
import { draft } from "./drafts.js";

const kept = draft("uploads");
const interrupted = { state: "failed", message: "The page was left before this was sent. Unless it is shown here as well, choose it again." };
const before = kept.read();

/** What is not on record: `waiting`, `failed` or `refused`. A file itself cannot outlive the page. */
export const uploads = (before?.uploads ?? []).map((each) => (each.state === "waiting" ? { ...each, ...interrupted } : each));
/** The id that each file got, so that one which is sent again for another eye can be moved there. */
const ids = before?.ids ?? {};
const files = new WeakMap();
let line = Promise.resolve();
let listener;

const remember = () => kept.write({ uploads, ids });
export const hasFile = (upload) => files.has(upload);
export const idOf = (upload) => ids[upload.mark];

/** `changed` is called with an upload and its image's id once that is on record, and else with nothing. */
export function onUploads(changed) {
  listener = changed;
}

export function forget(upload) {
  if (uploads.includes(upload)) uploads.splice(uploads.indexOf(upload), 1);
  remember();
}

export function enqueue(file, fields, turn) {
  const upload = { file: file.name, mark: `${file.size} ${file.name}`, fields, turn };
  files.set(upload, file);
  uploads.push(upload);
  retry(upload);
}

export function retry(upload) {
  Object.assign(upload, { state: "waiting", message: "", code: "" });
  remember();
  listener();
  line = line.then(() => send(upload));
}

async function send(upload) {
  const body = new FormData();
  for (const [name, value] of Object.entries(upload.fields)) if (value) body.set(name, value);
  body.set("image", files.get(upload));
  try {
    const [image] = (await call("/v1/screen", body)).images;
    ids[upload.mark] = image.image_id;
    await listener(upload, image.image_id);
    if (image.duplicate) {
      Object.assign(upload, { state: "repeat", message: "It was sent before, counts once, and keeps its first day." });
    } else forget(upload);
  } catch ({ message, cause }) {
    const refused = cause?.status < 500 && ![401, 403, 408].includes(cause.status);
    Object.assign(upload, { state: refused ? "refused" : "failed", code: cause?.code, message: plainly(message) });
  }
  remember();
  listener();
}

addEventListener("beforeunload", (event) => {
  if (uploads.some((upload) => hasFile(upload) && ["waiting", "failed"].includes(upload.state))) event.preventDefault();
});
