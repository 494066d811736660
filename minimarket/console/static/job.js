// A running job's progress and controls.
import { app, post } from "./api.js";
import { Button, useAction, useSettled } from "./controls.js";
import { inField, onControl, useKeys } from "./keys.js";
import { html, Message, number, useLayoutEffect, useRef } from "./ui.js";

const STATES = { pausing: "Pausing after this step…", paused: "Paused", asking: "Waiting for you", stopping: "Stopping…" };
const RIG_KINDS = ["capture", "doctor", "calibrate"];

export const steer = (job, order) => post(`jobs/${job.number}/${order}`, { request: job.requests });
export const isRunning = (job) => Boolean(job && !job.ended);

function timeLeft(seconds) {
  if (seconds === null) return "";
  const whole = Math.ceil(seconds);
  return whole < 90 ? `${whole} s left` : `${Math.round(whole / 60)} min left`;
}

/** Nothing, unless the job is running. */
export function Progress({ job }) {
  if (!isRunning(job)) return null;
  if (app.offline) return html`<${Message} tone="note" text="Whether this is still going on is not known." />`;
  return html`<${Running} key=${job.number} job=${job} />`;
}

/** A capture counts views and can pause; other jobs show their task. What moves the rig also answers to keys. */
function Running({ job }) {
  const [panel, [run]] = [useRef(), useAction()];
  const [capturing, onRig, paused] = [job.kind === "capture", RIG_KINDS.includes(job.kind), ["pausing", "paused"].includes(job.state)];
  const togglePause = () => steer(job, paused ? "resume" : "pause");
  useLayoutEffect(() => void (onRig && panel.current.focus({ preventScroll: true })), [job.requests]);
  useKeys((event) => {
    if (!onRig || !(event.key === "Escape" || (event.key === " " && capturing))) return;
    event.preventDefault();
    if (event.key === "Escape") steer(job, "stop").catch(console.warn);
    else if (!event.repeat) run(togglePause);
  });
  const done = !job.total ? "Starting…" : capturing ? `${number(job.done)} of ${number(job.total)} views` : job.task;
  const checking = capturing && job.total && job.done === job.total;
  return html`
    <div class="job" id="${job.kind}-job" tabindex="-1" ref=${panel}>
      ${job.state === "asking" && html`<${Request} key=${job.requests} job=${job} />`}
      <progress aria-label="Progress" value=${job.total ? job.done / job.total : 0} />
      <p class="figures"><strong>${done}</strong><span>${STATES[job.state] ?? (checking ? "Checking…" : timeLeft(job.seconds_left))}</span></p>
      <div class="row">
        ${capturing && html`<${Button} class="grow" shortcut="Space" onClick=${togglePause}>${paused ? "Go on" : "Pause"}<//>`}
        <${Button} class="danger" shortcut=${onRig && "Esc"} onClick=${() => steer(job, "stop")}>Stop<//>
      </div>
      <div class="notes" role="log">${job.notes.slice(-3).map((note) => html`<${Message} tone="note" text=${note} />`)}</div>
    </div>`;
}

function Request({ job }) {
  const [settled, [run]] = [useSettled(), useAction()];
  useKeys((event) => {
    if (event.key === "Enter" && !event.repeat && settled && !onControl(event) && !inField(event)) run(() => steer(job, "answer"));
  });
  return html`
    <div class="message busy request" role="alert">
      <span>${job.request}</span>
      <${Button} class="primary" shortcut="Enter" onClick=${() => steer(job, "answer")}>Done<//>
    </div>`;
}
