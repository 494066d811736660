// Talking to the console. It holds all the state and the pages are drawn from it, so a reload or a second tab is true.
import { useLayoutEffect, useRef, useState } from "./ui.js";

// Each state can bring an image from every camera. During a capture that is about once for each step of the table.
const CAPTURING_MS = 800;
const OTHERWISE_MS = 500;
const PATIENCE_MS = 8000;

export class Unreachable extends Error {
  constructor() {
    super("The console does not answer. Check the network, or start it again on the capture PC. This page then goes on by itself.");
  }
}

/** The console will do it only once the operator has chosen one of `answers`. */
export class Question extends Error {
  constructor({ text, answers }) {
    super(text);
    this.answers = answers;
  }
}

/** All that is not one view's own business. Change it with `update`. */
export const app = { state: null, offline: null, connection: 0, notice: null, question: null, cameFrom: null, redraw() {} };

export function update(changes) {
  Object.assign(app, changes).redraw();
}

export const address = (path, query) => `api/${path}${query ? `?${new URLSearchParams(query)}` : ""}`;

const unreachable = () => Promise.reject(new Unreachable());

export async function request(url, options) {
  const response = await fetch(url, options).catch(unreachable);
  if (response.status === 409) throw new Question(await response.json());
  if (response.status >= 500) throw new Error("minimarket has a fault of its own. Tell whoever set up the console.");
  if (!response.ok) throw new Error(await response.text());
  return response;
}

export const get = async (path, query, options) => (await request(address(path, query), options)).json().catch(unreachable);

/** Resolves once the state shows the change. If the operator answers a question with Cancel, the result is undefined. */
export async function post(path, body = {}, options = {}) {
  const headers = { "Content-Type": "application/json" };
  try {
    const response = await request(address(path), { method: "POST", headers, body: JSON.stringify(body), ...options });
    return await response.json().catch(unreachable);
  } catch (error) {
    if (!(error instanceof Question)) throw error;
    const answer = await new Promise((resolve) => update({ question: { text: error.message, answers: error.answers, resolve } }));
    update({ question: null });
    return answer && (await post(path, { ...body, ...answer }));
  } finally {
    await refresh();
  }
}

let timer;
let asked = 0;
let shown = 0;

export async function refresh() {
  const turn = ++asked;
  const showing_items = /^#(dataset|teach)/.test(location.hash);
  const changes = await get("state", { showing_items }, { signal: AbortSignal.timeout(PATIENCE_MS) }).then(
    (state) => ({ state, offline: null, connection: app.connection + Boolean(app.offline) }),
    (error) => ({ offline: error.message }),
  );
  if (turn > shown) {
    shown = turn;
    update(changes);
  }
  clearTimeout(timer);
  timer = setTimeout(refresh, app.state?.running === "capture" ? CAPTURING_MS : OTHERWISE_MS);
}

/** What `load` gives, loaded again when `keys` change. One load runs at a time, and those in between are skipped. */
export function useLoaded(load, keys) {
  const [outcome, setOutcome] = useState({});
  const line = useRef({}).current;
  useLayoutEffect(() => {
    line.next = load;
    line.running ??= (async () => {
      for (let next; (next = line.next); ) {
        line.next = null;
        await next().then(
          (data) => setOutcome({ data }),
          (error) => error instanceof Unreachable || setOutcome({ error: error.message }),
        );
      }
      line.running = null;
    })();
  }, [...keys, app.connection]);
  return outcome;
}
