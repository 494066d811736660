// The Rig page: aim, test, calibrate.
import { address, get, post, useLoaded } from "./api.js";
import { Cameras, toggleLook } from "./cameras.js";
import { Button } from "./controls.js";
import { isRunning, Progress } from "./job.js";
import { LayoutView } from "./layout.js";
import { counted, html, Message, moment, Tag, useLayoutEffect, useRef, useState } from "./ui.js";

const VERDICTS = { fault: "Fault", note: "Note", ok: "OK" };
const millimetres = (metres, digits) => (metres === null ? "none" : `${(1000 * metres).toFixed(digits).replace(/^-([0.]+)$/, "$1")} mm`);

export function RigPage({ state }) {
  const { doctor, calibrate, look, capture } = state.jobs;
  const ends = [doctor, calibrate, look, capture].map((job) => job?.ended && job.number);
  const { data: rig, error } = useLoaded(() => get("rig"), [state.setup, ...ends]);
  const busy = ![null, "look", "follow"].includes(state.running);
  // A fault stands only until the rig has been used again.
  const latest = Math.max(...ends.map(Number).filter(Boolean));
  const fault = (job) => (job?.number === latest ? job.error : "");
  return html`
    <main id="rig-page" class="split wide">
      <div class="stack">
        <${Message} id="rig-error" tone="fault" text=${error} />
        <section class="card step" id="aim-step">
          <h2><span class="number">1</span> Aim the cameras</h2>
          <p>Stand your tallest item on the middle of the table, and check that every camera sees the whole of it. Click a picture to enlarge it.</p>
          <div class="row">
            <${Button} disabled=${busy} onClick=${() => toggleLook(state)}>
              ${state.running === "look" ? "Switch the cameras off" : "Look through the cameras"}
            <//>
          </div>
          <${Message} tone="fault" text=${fault(look)} />
        </section>
        <${Test} job=${doctor} rig=${rig} busy=${busy} fault=${fault(doctor)} />
        <${Calibrate} job=${calibrate} rig=${rig} busy=${busy} fault=${calibrate?.error} />
      </div>
      <div class="stack">
        <${Cameras} id="rig-cameras" state=${state} mostColumns="3" />
        ${rig && html`<${Layout} rig=${rig} />`}
      </div>
    </main>`;
}

function Test({ job, rig, busy, fault }) {
  const findings = (!isRunning(job) && rig?.findings) || [];
  const [faults, notes, sound] = Object.keys(VERDICTS).map((kind) => findings.filter(({ verdict }) => verdict === kind));
  const line = ({ part, verdict, text }) => html`
    <div class="finding">
      <${Tag} tone=${verdict}>${VERDICTS[verdict]}<//>
      <p><strong>${part}</strong>${text.startsWith(part) ? text.slice(part.length) : `: ${text}`}</p>
    </div>`;
  const [tone, outcome] = faults.length ? ["fault", counted(faults.length, "fault")] : findings.length ? ["ok", "No faults"] : ["note", rig?.outdated && "Test again"];
  return html`
    <section class="card step" id="doctor-step">
      <h2><span class="number">2</span> Test the rig ${outcome && !isRunning(job) && html`<${Tag} id="doctor-tag" tone=${tone}>${outcome}<//>`}</h2>
      <p>Put a box on the table, so that the cameras can see it turn. The table will move and the light will change.</p>
      <div class="row"><${Button} class="primary" disabled=${busy} onClick=${() => post("rig/doctor")}>Test the rig<//></div>
      <${Progress} job=${job} />
      <${Message} tone="fault" text=${fault} />
      <${Message} tone="note" text=${!isRunning(job) && rig?.outdated} />
      <div id="findings">
        ${[...faults, ...notes].map(line)}
        ${sound.length > 0 && html`<details><summary>${counted(sound.length, "check")} passed</summary>${sound.map(line)}</details>`}
      </div>
    </section>`;
}

function Calibrate({ job, rig, busy, fault }) {
  const [[paper, setPaper], [square, setSquare]] = [useState(job?.about.paper ?? "a4"), useState(String(job?.about.square ?? 35))];
  const start = () => {
    if (!(square >= 10 && square <= 200)) throw new Error("Enter the side of one square in “Square, mm”: from 10 to 200.");
    return post("rig/calibrate", { square: Number(square), paper });
  };
  const standing = rig && (rig.problem ? "Needed" : rig.calibrated ? moment(rig.calibrated) : "Not needed");
  return html`
    <section class="card step" id="calibrate-step">
      <h2><span class="number">3</span> Calibrate ${rig && html`<${Tag} id="calibrated" tone=${rig.problem ? "fault" : "ok"}>${standing}<//>`}</h2>
      <p>
        Needed once, and again after a camera, the platter or a lamp has moved. Print the board at 100%, check its 200 mm ruler,
        ${" "}and glue it to something flat. You will be asked to lay it on the table, and to take it off.
      </p>
      <div class="row">
        <label>Paper
          <select value=${paper} onChange=${(event) => setPaper(event.target.value)}><option value="a4">A4</option><option value="letter">Letter</option></select>
        </label>
        <label>Square, mm <input id="square" type="number" step="0.01" value=${square} onInput=${(event) => setSquare(event.target.value)} /></label>
        <a class="button" href=${address("rig/board.pdf", { paper })}>Get the board</a>
        <${Button} class="primary" disabled=${busy} onClick=${start}>Calibrate<//>
      </div>
      <${Progress} job=${job} />
      <${Message} id="calibration-fault" tone="fault" text=${fault} />
      <${Message} id="calibration-problem" tone="note" text=${!isRunning(job) && rig?.problem} />
      ${rig?.report && !isRunning(job) && html`<${Report} ...${rig.report} />`}
    </section>`;
}

function Report({ cameras, fits, stored }) {
  const fit = ({ width, height }) => `${millimetres(width, 0)} wide: ${height ? `up to ${millimetres(height, 0)} tall` : "does not fit"}`;
  return html`
    <div id="report">
      <${Message} tone="ok" text=${stored ? "Calibrated. The rig is ready to capture." : "It went well. The built-in rig needs no calibration, so nothing was stored."} />
      <table>
        <tr><th>Camera</th><th>Saw the board at</th><th>Error</th><th>Depth offset</th></tr>
        ${Object.entries(cameras).map(([name, { stops, error, depth_offset }]) => html`
          <tr><td>${name}</td><td>${counted(stops, "stop")}</td><td>${millimetres(error, 2)}</td><td>${millimetres(depth_offset, 1)}</td></tr>`)}
      </table>
      <p>Items that every camera sees whole. ${fits.map(fit).join("; ")}.</p>
    </div>`;
}

function Layout({ rig }) {
  const [canvas, view] = [useRef(), useRef()];
  const [placed, unplaced] = [rig.cameras.filter(({ pose }) => pose), rig.cameras.filter(({ pose }) => !pose)];
  useLayoutEffect(() => {
    const isFaulty = (name) => rig.findings?.some(({ part, verdict }) => verdict === "fault" && part === `camera "${name}"`);
    (view.current ??= new LayoutView(canvas.current)).show({ ...rig, cameras: placed }, placed.map(({ name }) => name).filter(isFaulty));
  }, [rig]);
  const plan = [counted(rig.cameras.length, "camera"), counted(rig.steps, "step"), counted(rig.levels, "light level")].join(" × ");
  const unknown = unplaced.length > 0 && `Not drawn until the rig is calibrated: ${unplaced.map(({ name }) => name).join(", ")}.`;
  return html`
    <section id="layout-card" class="card">
      <h2>Where the cameras are <span class="quiet">${placed.length > 0 && (rig.calibrated ? "as measured" : "as planned")}</span></h2>
      <canvas id="layout" ref=${canvas} hidden=${!placed.length} class="orbit" tabindex="0" role="img" aria-label="The cameras around the table, in 3D" />
      <${Message} id="unplaced" tone="note" text=${unknown} />
      <p id="layout-facts" class="quiet">
        ${plan} = ${counted(rig.cameras.length * rig.steps * rig.levels, "view")} an item.
        ${placed.length > 0 && " Drag to turn. The dashed cylinder is what a capture keeps."}
      </p>
    </section>`;
}
