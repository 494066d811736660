// Every camera's newest image.
import { address, app, post } from "./api.js";
import { Button, Dialog, Switch } from "./controls.js";
import { steer } from "./job.js";
import { html, useLayoutEffect, useRef, useState } from "./ui.js";

const SHOWING = ["capture", "doctor", "calibrate", "look"];

export const toggleLook = (state) => (state.running === "look" ? steer(state.jobs.look, "stop") : post("rig/look"));

/** One that is still loading is left alone, so a slow link skips some. */
function LiveImage({ job, camera, depth, large = false }) {
  const element = useRef();
  useLayoutEffect(() => {
    const [image, newest] = [element.current, job?.images[camera]];
    if (!newest) return void image.removeAttribute("src");
    const source = address(`jobs/${job.number}/images/${camera}`, { depth, large, newest });
    if (!document.hidden && image.complete && image.getAttribute("src") !== source) image.src = source;
  });
  return html`<img ref=${element} alt="Camera ${camera}" />`;
}

export function Cameras({ id, state, mostColumns, children }) {
  const [[kind, setKind], [enlarged, enlarge]] = [useState("color"), useState(null)];
  const job = SHOWING.map((name) => state.jobs[name]).filter(Boolean).sort((a, b) => b.number - a.number)[0];
  const live = job && !job.ended && !app.offline;
  const remark = app.offline ? "" : !live ? "off" : ["paused", "asking"].includes(job.state) ? "last pictures" : "live";
  const columns = Math.max(2, Math.min(mostColumns, Math.ceil(Math.sqrt(state.cameras.length))));
  const kinds = (name) => html`<${Switch} name=${name} options=${{ color: "Colour", depth: "Depth" }} value=${kind} onChange=${setKind} />`;
  return html`
    <section id=${id} class="card">
      <div class="row"><h2 class="grow">Cameras <span class="quiet">${remark}</span></h2>${children}${kinds("Kind of picture")}</div>
      <div class="cameras ${live ? "" : "old"}" style=${{ "--columns": columns }}>
        ${state.cameras.map((camera) => html`
          <button type="button" key=${camera} class="camera" title="Enlarge" disabled=${!job?.images[camera]} onClick=${() => enlarge(camera)}>
            <${LiveImage} job=${job} camera=${camera} depth=${kind === "depth"} /><span>${camera}</span>
          </button>`)}
      </div>
      ${enlarged && html`
        <${Dialog} id="enlarged" aria-label="Camera ${enlarged}" onClose=${() => enlarge(null)}>
          <div class="row">
            <h1 class="grow">Camera ${enlarged} <span class="quiet">${remark}</span></h1>
            ${kinds("Kind of large picture")}<${Button} shortcut="Esc" onClick=${() => enlarge(null)}>Close<//>
          </div>
          <${LiveImage} job=${job} camera=${enlarged} depth=${kind === "depth"} large />
        <//>`}
    </section>`;
}
