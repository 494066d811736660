// The frame around the pages.
import { app, post, refresh, update } from "./api.js";
import { CapturePage } from "./capture.js";
import { Button, Dialog, notify } from "./controls.js";
import { DatasetPage } from "./dataset.js";
import { dialogIsOpen, onStrayScan } from "./keys.js";
import { RigPage } from "./rig.js";
import { TeachPage } from "./teach.js";
import { TryPage } from "./try.js";
import { html, Message, render, Tag, useReducer } from "./ui.js";

const PAGES = {
  capture: ["Capture", CapturePage],
  rig: ["Rig", RigPage],
  dataset: ["Dataset", DatasetPage],
  teach: ["Teach", TeachPage],
  try: ["Try it", TryPage],
};
const ACTIVITIES = {
  capture: ["Capturing", "#capture"],
  doctor: ["Testing the rig", "#rig"],
  calibrate: ["Calibrating", "#rig"],
  look: ["Cameras on", "#rig"],
  follow: ["Camera on", "#try"],
  teach: ["Teaching", "#teach"],
  check: ["Checking", "#dataset"],
  import: ["Importing", "#dataset"],
  export: ["Exporting", "#dataset"],
};

function route(hash = location.hash) {
  const [wanted, ...rest] = hash.slice(1).split("/");
  try {
    return { page: Object.hasOwn(PAGES, wanted) ? wanted : "capture", path: rest.map(decodeURIComponent) };
  } catch {
    return route(`#${wanted}`);
  }
}

function activity({ kind, state, done, total }) {
  const [doing, link] = ACTIVITIES[kind];
  // Teaching counts each of its stages afresh.
  const share = total && kind !== "teach" ? ` ${Math.floor((100 * done) / total)}%` : "";
  return { kind, link, text: { paused: "Paused", asking: "Waiting for you" }[state] ?? doing + share };
}

function App() {
  app.redraw = useReducer((count) => count + 1, 0)[1];
  // A notice about the rig's work ends with that work.
  if (![undefined, app.state?.running].includes(app.notice?.during)) app.notice = null;
  const { state, offline, notice, question } = app;
  const { page, path } = route();
  const activities = state && !offline ? Object.values(state.jobs).filter((job) => !job.ended).map(activity) : [];
  const unkept = state?.unkept && `Work in progress will not outlast a restart of the console, since the dataset's folder cannot be written to: ${state.unkept}.`;
  document.title = activities.length ? `${activities[0].text} · minimarket` : "minimarket";
  return html`
    <header>
      <span class="brand"><img src="static/icon.svg" alt="" /><span>minimarket</span></span>
      <nav aria-label="Pages">
        ${Object.entries(PAGES).map(([name, [title]]) => html`<a href="#${name}" aria-current=${name === page ? "page" : null}>${title}</a>`)}
      </nav>
      ${activities.map(({ kind, link, text }) => html`<a key=${kind} class="activity tag busy" href=${link}>${text}</a>`)}
      ${state && html`<span id="where" title=${state.dataset}>${state.dataset}</span>`}
      ${state?.simulated && html`<${Tag} id="simulated" tone="note">Simulated rig<//>`}
    </header>
    <div class="banners"><${Message} id="offline" tone="fault" text=${offline} /><${Message} id="unkept" tone="note" text=${unkept} /></div>
    ${state && html`<${PAGES[page][1]} state=${state} path=${path} />`}
    ${notice && html`<${Notice} key=${notice.text} ...${notice} />`}
    ${question && html`<${Asking} ...${question} />`}`;
}

function Notice({ tone, text, action }) {
  return html`
    <div id="notice" class="message row ${tone}" role=${tone === "fault" ? "alert" : "status"}>
      <span class="grow">${text}</span>
      ${action && html`<${Button} onClick=${action.run}>${action.words}<//>`}
      <button type="button" aria-label="Dismiss" onClick=${() => notify()}>✕</button>
    </div>`;
}

function Asking({ text, answers, resolve }) {
  return html`
    <${Dialog} id="question" class="small" aria-label="A question" onClose=${() => resolve()}>
      <p>${text}</p>
      <div class="row">
        <${Button} class="end" autofocus onClick=${() => resolve()}>Cancel<//>
        ${Object.entries(answers).map(([words, answer]) => html`<${Button} class="primary" onClick=${() => resolve(answer)}>${words}<//>`)}
      </div>
    <//>`;
}

onStrayScan(async (text) => {
  if (dialogIsOpen() && app.state.running !== "capture") return;
  await post("capture/scan", { text, burst: text }).then(() => (location.hash = "#capture"), (error) =>
    update({ notice: { tone: "note", text: error.message, during: app.state.running } }));
});

// The token is in a cookie by now. In the address bar it would be seen and passed on.
history.replaceState(null, "", location.pathname + location.hash);
addEventListener("hashchange", (event) => {
  const samePage = route(new URL(event.oldURL).hash).page === route().page;
  update({ notice: samePage ? app.notice : null, cameFrom: new URL(event.oldURL).hash });
  if (!samePage) refresh();
});
document.addEventListener("visibilitychange", refresh);
render(html`<${App} />`, document.getElementById("app"));
refresh();
