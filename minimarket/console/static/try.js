// The Try it page: choose what to look at. `sheet.js` corrects it.
import { get, post, useLoaded } from "./api.js";
import { Button } from "./controls.js";
import { accept, delivered, edits, loadSheet } from "./edits.js";
import { isRunning } from "./job.js";
import { Live } from "./live.js";
import { Sheet } from "./sheet.js";
import { counted, html, Message, useState } from "./ui.js";

const NO_RUN = "";

export function TryPage({ state }) {
  const { follow, teach } = state.jobs;
  const sheet = state.sheet && state.sheet.number === edits.sheet?.number ? edits.sheet : null;
  useLoaded(async () => state.sheet && state.sheet.version !== edits.sheet?.version && loadSheet(), [state.sheet?.version]);
  const { data: choices, error } = useLoaded(() => get("try"), [state.revision, sheet?.saved_as, teach?.number, teach?.ended]);
  const live = isRunning(follow) && follow.state !== "stopping";
  const shown = live ? follow.about : sheet;
  const followed = follow && !(sheet?.number > follow.number && sheet.source !== follow.about.source);
  return html`
    <main id="try-page" class="stack">
      ${choices && html`<${Chooser} key=${live ? follow.number : sheet?.number} choices=${choices} shown=${shown} taught=${teach?.about.run} />`}
      <${Message} tone="fault" text=${error} />
      <${Message} id="camera-fault" tone="fault" text=${followed && follow.error} />
      ${live ? html`<${Live} key=${follow.number} job=${follow} />`
      : sheet ? html`<${Sheet} key=${sheet.number} sheet=${sheet} names=${choices?.names} />`
      : html`<p class="empty">Choose a run and a scene to see what is found. You can then correct it, and save it as a labelled scene.</p>`}
    </main>`;
}

/** The lists name what is on show, until something else is picked. */
function Chooser({ choices: { runs, scenes, cameras, problems }, shown, taught }) {
  const [[pickedRun, pickRun], [pickedSource, pickSource], [busy, setBusy]] = [useState(), useState(), useState(false)];
  const among = (listed, ...wanted) => [...wanted, ...Object.keys(listed)].find((name) => Object.hasOwn(listed, name));
  const run = among({ ...runs, [NO_RUN]: null }, pickedRun, shown?.run, taught);
  const source = among({ ...scenes, ...cameras }, pickedSource, shown?.source);
  const find = async () => {
    setBusy(true);
    try {
      await delivered();
      if (Object.hasOwn(cameras, source)) await post("try/follow", { run, camera: source });
      else accept(await post("try/open", { run, scene: source }));
    } finally {
      setBusy(false);
    }
  };
  const describe = (name, { model, items, finished }) => `${name} (${model}, ${counted(items, "item")}${finished ? "" : ", still learning"})`;
  const group = (label, options) => options.length > 0 && html`
    <optgroup label=${label}>${options.map(([value, words]) => html`<option key=${value} value=${value}>${words}</option>`)}</optgroup>`;
  return html`
    <section id="choose" class="row card">
      <label class="grow">Run
        <select id="run" value=${run} onChange=${(event) => pickRun(event.target.value)}>
          ${Object.entries(runs).map(([name, facts]) => html`<option key=${name} value=${name}>${describe(name, facts)}</option>`)}
          <option key="" value=${NO_RUN}>None: label by hand</option>
        </select>
      </label>
      <label class="grow">Scene or camera
        <select id="source" value=${source} onChange=${(event) => pickSource(event.target.value)}>
          ${group("Scenes", Object.entries(scenes).map(([name, labelled]) => [name, labelled ? `${name} (labelled)` : name]))}
          ${group("Live", Object.entries(cameras))}
        </select>
      </label>
      <${Button} id="find" class="primary" disabled=${!source} onClick=${find}>
        ${busy ? "Looking…" : scenes[source] || (!run && Object.hasOwn(scenes, source)) ? "Open" : "Find items"}
      <//>
    </section>
    ${problems.map((text) => html`<${Message} tone="note" text=${text} />`)}
    ${!Object.keys(runs).length && html`<p class="message note">There is no run yet. Make one on the <a href="#teach">Teach</a> page.</p>`}`;
}
