// The open scene, and the changes that are on their way to the console. They go one by one and in order, Save among
// them, and one that gets no answer is sent again until it does.
import { app, get, post, Unreachable } from "./api.js";
import { notify } from "./controls.js";

const RETRY_MS = 500;

export const edits = { sheet: null, waiting: [] };
let last = Promise.resolve();

export function accept(sheet) {
  if (sheet && !(sheet.version <= edits.sheet?.version)) edits.sheet = sheet;
  app.redraw();
  return sheet;
}

export const loadSheet = async () => accept(await get("try/sheet"));

/** Resolves once all the changes so far have been answered. */
export const delivered = () => last;

/** Resolves to the scene as it then is, or to nothing if the change was refused. */
export function edit(change, details = {}) {
  const body = { sheet: edits.sheet.number, edit_id: crypto.getRandomValues(new Uint32Array(2)).join("-"), ...details };
  const entry = { change, ...details };
  edits.waiting.push(entry);
  if (app.notice?.tone === "fault") notify();
  app.redraw();
  last = last
    .then(() => deliver(`try/${change}`, body))
    .catch((error) => notify("fault", error.message))
    .then((sheet) => {
      edits.waiting.splice(edits.waiting.indexOf(entry), 1);
      return accept(sheet);
    });
  return last;
}

async function deliver(path, body) {
  for (;;) {
    try {
      return await post(path, body);
    } catch (error) {
      if (!(error instanceof Unreachable)) throw error;
      await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
    }
  }
}

addEventListener("beforeunload", (event) => edits.waiting.length && event.preventDefault());
