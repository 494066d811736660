import { follow, state } from "./api.js";
import * as capture from "./capture.js";
import * as dataset from "./dataset.js";
import { $, say } from "./dom.js";
import * as rig from "./rig.js";
import * as trying from "./try.js";

// A page has `enter(...rest of the address)`, and may have `update(state)`, `keydown(event)` and `leave()`.
const PAGES = { capture, rig, dataset, try: trying };
const ACTIVITIES = {
  capture: ["Capturing", "#capture"],
  doctor: ["Testing the rig", "#rig"],
  calibrate: ["Calibrating", "#rig"],
  look: ["Cameras on", "#rig"],
  follow: ["Camera on", "#try"],
};
let page;

function route() {
  const [wanted, ...rest] = location.hash.slice(1).split("/");
  const name = Object.hasOwn(PAGES, wanted) ? wanted : "capture";
  if (page !== PAGES[name]) page?.leave?.();
  page = PAGES[name];
  for (const link of document.querySelectorAll("nav a")) {
    const current = link.hash === `#${name}`;
    link.ariaCurrent = current ? "page" : null;
    $(`${link.hash.slice(1)}-page`).hidden = !current;
  }
  page.enter(...rest.map(decodeURIComponent));
  update(state);
}

function update(state) {
  if (!page) return route();
  const job = state.jobs[state.running];
  const [doing, link] = ACTIVITIES[state.running] ?? [];
  const share = job?.total ? ` ${Math.floor((100 * job.done) / job.total)}%` : "";
  const activity = job && ({ paused: "Paused", asking: "Waiting for you" }[job.state] ?? doing + share);
  say($("activity"), activity);
  $("activity").href = link ?? "#";
  say($("where"), state.dataset);
  $("where").title = state.dataset;
  $("simulated").hidden = !state.simulated;
  document.title = activity ? `${activity} · minimarket` : "minimarket";
  page.update?.(state);
}

addEventListener("hashchange", () => state && route());
addEventListener("keydown", (event) => page?.keydown?.(event));
follow(update);
