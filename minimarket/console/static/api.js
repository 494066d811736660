// Talking to the console. It holds all the state, so a reload or a second tab loses nothing.
import { $, say } from "./dom.js";

// Each state can bring a picture from every camera. During a capture that is about once for each step of the table.
const CAPTURING_MS = 800;
const OTHERWISE_MS = 500;
const UNREACHABLE = "The console does not answer. Start it again on the capture PC; this page then goes on by itself.";

export const address = (path, query) => `api/${path}${query ? `?${new URLSearchParams(query)}` : ""}`;

export async function request(url, options) {
  const response = await fetch(url, options).catch(() => Promise.reject(new Error(UNREACHABLE)));
  if (!response.ok) throw new Error(await response.text());
  return response;
}

export const get = async (path, query) => (await request(address(path, query))).json();

const latest = new Map();

/** As `get`, but an answer that a later question has overtaken gives way to that one's. */
export async function getNewest(path) {
  latest.set(path, get(path));
  for (;;) {
    const asked = latest.get(path);
    const answer = await asked;
    if (asked === latest.get(path)) return answer;
  }
}

export async function post(path, body = {}) {
  const options = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  try {
    return await (await request(address(path), options)).json();
  } finally {
    await refresh();
  }
}

/** Run `work`, and show in `element` why it failed. Says whether it went well. */
export async function attempt(element, work) {
  try {
    await work();
    say(element, "");
    return true;
  } catch (error) {
    say(element, error.message);
    return false;
  }
}

export let state = null;
let listener, timer;
let asked = 0;
let shown = 0;

export function follow(onState) {
  listener = onState;
  document.addEventListener("visibilitychange", refresh);
  return refresh();
}

async function refresh() {
  const turn = ++asked;
  await attempt($("offline"), async () => {
    const fresh = await get("state");
    if (turn < shown) return;
    [shown, state] = [turn, fresh];
    listener(state);
  });
  clearTimeout(timer);
  timer = setTimeout(refresh, state?.running === "capture" ? CAPTURING_MS : OTHERWISE_MS);
}
