// The Capture page: scan, put down, Enter, verdict, and on to the next without a mouse.
import { attempt, getNewest, post, state } from "./api.js";
import { CameraGrid } from "./cameras.js";
import { $, changes, checked, counted, fill, h, itemLink, message, number, say, tag } from "./dom.js";
import { JobPanel } from "./job.js";
import { verdict } from "./verdict.js";

const SCANNER_MS_A_KEY = 40;
const SUFFIX_MS = 200;

const look = h("button", { onclick: toggleLook });
const cameras = new CameraGrid($("capture-cameras"), 4, look);
const panel = new JobPanel($("capture-job"), { capturing: true });
const [stageChanged, verdictChanged, listChanged, recentChanged] = [changes(), changes(), changes(), changes()];
let firstKeyAt = null;
let scanning = false;
let starting = false;

export function enter() {
  stageChanged(null);
  listChanged(null);
}

export function update(state) {
  const { waiting, jobs } = state;
  const stage = state.running === "capture" ? "running" : waiting && !scanning ? "ready" : "scan";
  for (const name of ["scan", "ready", "running"]) $(name).hidden = name !== stage;
  panel.update(jobs.capture);
  if (stageChanged([stage, waiting?.number, jobs.capture?.number])) begin(stage, state);
  say($("scanner"), state.scanner?.text);
  $("scanner").className = state.scanner?.fault ? "message fault" : "quiet";

  const ended = stage === "scan" && state.running !== "look" && jobs.capture;
  $("verdict").hidden = !ended;
  $("capture-cameras").hidden = Boolean(ended?.result);
  if (ended && verdictChanged(ended.number)) verdict($("verdict"), ended, retake);
  say(look, { null: "Switch on", look: "Switch off" }[state.running]);
  if (!$("capture-cameras").hidden) cameras.update(state);
  if (listChanged(state.revision)) showShoppingList();
  if (recentChanged(state.recent)) showRecent(state.recent);
}

export function keydown(event) {
  // A scanner that ends with a line feed types Ctrl-J, which would open the browser's downloads.
  if (event.ctrlKey && event.key === "j") return event.preventDefault();
  if (panel.active) return panel.keydown(event);
  if (event.key === "Escape" && state.waiting) return $("cancel").click();
  if (event.altKey && event.code === "KeyR" && !$("verdict").hidden) {
    event.preventDefault();
    return retake();
  }
  if (event.key === "Enter" && event.repeat) return event.preventDefault();
  // Wherever the focus has strayed, a scan goes into the field and Enter starts the capture.
  const typed = /^\S$/.test(event.key) && !event.ctrlKey && !event.metaKey && !event.altKey;
  if (typed) $(state.waiting && !scanning ? "name" : "code").focus();
  else if (event.key === "Enter" && !event.target.closest("button, a, form") && !$("ready").hidden) $("ready").requestSubmit();
}

function begin(stage, { waiting, jobs }) {
  if (stage === "running") {
    const { code, name } = jobs.capture.about;
    say($("running-code"), code);
    say($("running-name"), name || "Capturing");
    $("capture-job").focus();
  } else if (stage === "ready") {
    $("ready").reset();
    say($("ready-code"), waiting.code);
    say($("ready-remark"), waiting.remark);
    say($("ready-error"), "");
    $("ready-modes").hidden = !waiting.captured;
    $("name").value = waiting.name;
    $("name").focus();
    $("name").select();
  } else {
    $("code").focus();
    $("code").select();
  }
}

/** Show the item that a text names. The wait swallows the second Enter of a scanner that sends two. */
async function scan(text, scanner, errors) {
  scanning = true;
  const suffix = new Promise((resolve) => setTimeout(resolve, SUFFIX_MS));
  const known = await attempt(errors, () => post("capture/scan", { text, scanner }));
  if (known) await suffix;
  scanning = false;
  if (known) $("code").value = "";
  else $("code").select();
  update(state);
}

$("code").oninput = (event) => {
  if ($("code").value.length <= 1) firstKeyAt = event.timeStamp;
};

$("code").onkeydown = (event) => {
  // Some scanners end with Tab.
  if (event.key !== "Tab" || event.shiftKey || !$("code").value || $("code").selectionStart === 0) return;
  event.preventDefault();
  $("scan").requestSubmit();
};

$("scan").onsubmit = (event) => {
  event.preventDefault();
  const text = $("code").value;
  const scanner = firstKeyAt !== null && event.timeStamp - firstKeyAt < SCANNER_MS_A_KEY * text.length;
  if (text.trim() && !scanning) scan(text, scanner, $("scan-error"));
};

$("ready").onsubmit = async (event) => {
  event.preventDefault();
  const { waiting } = state;
  const name = $("name").value;
  if (starting || scanning || !waiting) return;
  starting = true;
  // A second scan lands in the name, and means another item.
  if (name !== waiting.name && /\d{8}/.test(name)) {
    await post("capture/cancel").catch(console.warn);
    $("code").value = name;
    await scan(name, true, $("scan-error"));
  } else {
    const mode = waiting.captured ? checked($("ready-modes")) : "new";
    await attempt($("ready-error"), () => post("capture/start", { code: waiting.code, name, mode }));
  }
  starting = false;
};

$("cancel").onclick = () => attempt($("ready-error"), () => post("capture/cancel"));

function retake(trust_code = false) {
  attempt($("scan-error"), () => post("capture/retake", { job: state.jobs.capture.number, trust_code }));
}

function toggleLook() {
  const path = state.running === "look" ? `jobs/${state.jobs.look.number}/stop` : "rig/look";
  $(state.waiting ? "name" : "code").focus();
  attempt($(state.waiting ? "ready-error" : "scan-error"), () => post(path));
}

async function showShoppingList() {
  const list = await getNewest("capture/list").catch((error) => ({ left: [], total: 0, problems: [error.message] }));
  $("shopping").hidden = !list;
  if (!list) return;
  const line = ({ code, name }) => {
    const onclick = () => panel.active || scan(code, false, $("scan-error"));
    const digits = h("span", { className: "quiet digits" }, code);
    return h("button", { className: "line", onclick }, h("span", { className: "clip" }, name || "No name"), digits);
  };
  say($("shopping-count"), list.total && (list.left.length ? `${number(list.left.length)} of ${number(list.total)} left` : "all done"));
  fill($("shopping-left"), list.left.slice(0, 200).map(line));
  const problems = list.problems.slice(0, 20).map((problem) => message("note", problem));
  const summary = h("summary", {}, `${counted(list.problems.length, "problem")} in the list`);
  fill($("shopping-problems"), problems.length && h("details", { className: "notes" }, summary, problems));
}

function showRecent(recent) {
  $("recent").hidden = !recent.length;
  const line = ({ name, folder, views, flagged }) => {
    const outcome = flagged ? tag("note", `${number(flagged)} flagged`) : tag("ok", counted(views, "view"));
    return h("a", { className: "line", href: itemLink(folder) }, h("span", { className: "clip" }, name), outcome);
  };
  fill($("recent-items"), recent.map(line));
}
