// A running job's progress and controls.
import { post } from "./api.js";
import { changes, fill, h, key, message, number, say } from "./dom.js";

const STATES = { pausing: "Pausing after this step…", paused: "Paused", asking: "Waiting for you", stopping: "Stopping…" };

function timeLeft(seconds) {
  if (seconds === null) return "";
  const whole = Math.ceil(seconds);
  return whole < 90 ? `${whole} s left` : `${Math.round(whole / 60)} min left`;
}

export class JobPanel {
  /** A capture counts views and can pause; other jobs show their task. */
  constructor(element, { capturing = false } = {}) {
    Object.assign(this, { element, capturing, notesChanged: changes(), pausedChanged: changes() });
    this.bar = h("progress", { ariaLabel: "Progress", value: 0 });
    this.done = h("strong");
    this.left = h("span");
    this.request = h("span");
    const answer = h("button", { type: "button", className: "primary", onclick: () => this.send("answer") }, "Done", key("Enter"));
    this.asking = h("div", { className: "message busy request", role: "alert" }, this.request, answer);
    this.pause = h("button", { type: "button", className: "grow", hidden: !capturing, onclick: () => this.togglePause() });
    const stop = h("button", { type: "button", className: "danger", onclick: () => this.send("stop") }, "Stop", key("Esc"));
    this.notes = h("div", { className: "notes", role: "log" });
    const figures = h("p", { className: "figures" }, this.done, this.left);
    const buttons = h("div", { className: "row" }, this.pause, stop);
    Object.assign(element, { className: "job", tabIndex: -1, hidden: true });
    fill(element, this.asking, this.bar, figures, buttons, this.notes);
  }

  get active() {
    return this.job && !this.job.ended;
  }

  get paused() {
    return ["pausing", "paused"].includes(this.job.state);
  }

  update(job) {
    const isNew = job && !job.ended && (job.number !== this.job?.number || job.requests !== this.job.requests);
    this.job = job;
    this.element.hidden = !this.active;
    if (!this.active) return;
    // On no button, so that a scanner's Enter presses none.
    if (isNew) this.element.focus();
    this.bar.value = job.total ? job.done / job.total : 0;
    const views = `${number(job.done)} of ${number(job.total)} views`;
    say(this.done, !job.total ? "Starting…" : this.capturing ? views : job.task);
    const checking = this.capturing && job.total && job.done === job.total;
    say(this.left, STATES[job.state] ?? (checking ? "Checking…" : timeLeft(job.seconds_left)));
    say(this.request, job.request);
    this.asking.hidden = job.state !== "asking";
    if (this.pausedChanged(this.paused)) fill(this.pause, this.paused ? "Go on" : "Pause", key("Space"));
    if (this.notesChanged(job.notes)) fill(this.notes, job.notes.slice(-3).map((note) => message("note", note)));
  }

  keydown(event) {
    if (!this.active || event.repeat) return;
    const onControl = event.target.closest("button, a, input, select, summary");
    if (event.key === "Escape") this.send("stop");
    else if (event.key === " " && this.capturing && !onControl) this.togglePause();
    else if (event.key === "Enter" && this.job.state === "asking" && !onControl) this.send("answer");
    else return;
    event.preventDefault();
  }

  togglePause() {
    this.send(this.paused ? "resume" : "pause");
  }

  send(order) {
    this.element.focus();
    post(`jobs/${this.job.number}/${order}`, { request: this.job.requests }).catch(console.warn);
  }
}
