// The Rig page: aim, test, calibrate.
import { address, attempt, getNewest, post, state } from "./api.js";
import { CameraGrid } from "./cameras.js";
import { $, changes, counted, fill, h, message, say, tag } from "./dom.js";
import { JobPanel } from "./job.js";
import { LayoutView } from "./layout.js";

const cameras = new CameraGrid($("rig-cameras"), 3);
const layout = new LayoutView($("layout"));
const panels = { doctor: new JobPanel($("doctor-job")), calibrate: new JobPanel($("calibrate-job")) };
const outcomesChanged = changes();
const millimetres = (metres, digits) => (metres === null ? "none" : `${(1000 * metres).toFixed(digits).replace(/^-([0.]+)$/, "$1")} mm`);

export function enter() {
  outcomesChanged(null);
}

export function update(state) {
  const { doctor, calibrate, look } = state.jobs;
  for (const [kind, panel] of Object.entries(panels)) panel.update(state.jobs[kind]);
  for (const id of ["look", "doctor", "calibrate"]) $(id).disabled = ![null, "look", "follow"].includes(state.running);
  say($("look"), state.running === "look" ? "Switch the cameras off" : "Look through the cameras");
  cameras.update(state);
  if (!outcomesChanged([doctor, calibrate, look].map((job) => job?.ended && job.number))) return;
  fill($("look-job"), look?.error && message("fault", look.error));
  showFindings(doctor);
  fill($("report"), calibrate?.error && message("fault", calibrate.error), calibrate?.result && report(calibrate.result));
  attempt($("rig-error"), async () => showLayout(await getNewest("rig"), doctor?.result ?? []));
}

export function keydown(event) {
  for (const panel of Object.values(panels)) panel.keydown(event);
}

const start = (path, body) => attempt($("rig-error"), () => post(path, body));
$("look").onclick = () => start(state.running === "look" ? `jobs/${state.jobs.look.number}/stop` : "rig/look");
$("doctor").onclick = () => start("rig/doctor");
$("paper").onchange = () => ($("board").href = address("rig/board.pdf", { paper: $("paper").value }));
$("calibrate-step").onsubmit = (event) => {
  event.preventDefault();
  start("rig/calibrate", { square: $("square").valueAsNumber, paper: $("paper").value });
};

function setTag(element, tone, text) {
  element.className = `tag ${tone}`;
  say(element, text);
}

function showFindings(job) {
  const findings = job?.result ?? [];
  const [faults, notes, sound] = ["fault", "note", "ok"].map((kind) => findings.filter(({ verdict }) => verdict === kind));
  const line = ({ part, verdict, text }) => {
    const words = h("p", {}, h("strong", {}, part), text.startsWith(part) ? text.slice(part.length) : `: ${text}`);
    return h("div", { className: "finding" }, tag(verdict, { ok: "OK", note: "Note", fault: "Fault" }[verdict]), words);
  };
  setTag($("doctor-tag"), faults.length ? "fault" : "ok", job?.result && (faults.length ? counted(faults.length, "fault") : "No faults"));
  fill(
    $("findings"),
    job?.error && message("fault", job.error),
    [...faults, ...notes].map(line),
    sound.length && h("details", {}, h("summary", {}, `${counted(sound.length, "check")} passed`), sound.map(line)),
  );
}

function report({ cameras, fits, file }) {
  const row = (cell, texts) => h("tr", {}, texts.map((text) => h(cell, {}, text)));
  const rows = Object.entries(cameras).map(([name, { stops, error, depth_offset }]) =>
    row("td", [name, counted(stops, "stop"), millimetres(error, 2), millimetres(depth_offset, 1)]),
  );
  const fit = ({ width, height }) => `${millimetres(width, 0)} wide: ${height ? `up to ${millimetres(height, 0)} tall` : "does not fit"}`;
  return [
    message("ok", file ? "Calibrated. The rig is ready to capture." : "It went well. The built-in rig needs no calibration, so nothing was stored."),
    h("table", {}, row("th", ["Camera", "Saw the board at", "Error", "Depth offset"]), rows),
    h("p", {}, `Items that every camera sees whole. ${fits.map(fit).join("; ")}.`),
  ];
}

function showLayout(rig, findings) {
  const isFaulty = (name) => findings.some(({ part, verdict }) => verdict === "fault" && part === `camera "${name}"`);
  layout.show(rig, rig.cameras.map(({ name }) => name).filter(isFaulty));
  say($("layout-kind"), rig.calibrated ? "as measured" : "as planned");
  const views = counted(rig.cameras.length * rig.steps * rig.levels, "view");
  const plan = [counted(rig.cameras.length, "camera"), counted(rig.steps, "step"), counted(rig.levels, "light level")];
  say($("layout-facts"), `${plan.join(" × ")} = ${views} an item. Drag to turn. The dashed cylinder is what a capture keeps.`);
  const when = rig.calibrated && new Date(rig.calibrated).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
  setTag($("calibrated"), rig.problem ? "fault" : "ok", rig.problem ? "Needed" : when || "Not needed");
  say($("calibration-problem"), rig.problem);
}
