// Work on the whole dataset: checking it, importing an archive and exporting one.
import { address, post, refresh, request } from "./api.js";
import { Button, useAction } from "./controls.js";
import { isRunning, Progress, steer } from "./job.js";
import { counted, html, itemLink, Message, moment, number, Some, Tag, useRef } from "./ui.js";

const OUTCOMES = {
  new: ["ok", "New"],
  replaced: ["ok", "Replaced"],
  "already there": ["plain", "Already here"],
  skipped: ["note", "Left out"],
  conflict: ["note", "Differs"],
  failed: ["fault", "Failed"],
};

export function ChoreButtons({ jobs, chosen, isAll }) {
  const [picker, [run, sending]] = [useRef(), useAction()];
  const upload = ({ target }) => target.files.length && run(async () => {
    const [file] = target.files;
    const options = { method: "POST", headers: { "Content-Type": "application/zip" }, body: file };
    try {
      await request(address("exchange/upload", { name: file.name }), options);
    } finally {
      target.value = "";
      await refresh();
    }
  });
  const exportThem = () => post("exchange/export", { folders: isAll ? [] : chosen.map(({ folder }) => folder) });
  return html`
    <div class="row end">
      <${Button} disabled=${isRunning(jobs.check)} title="Read every file, and compare the items with each other" onClick=${() => post("dataset/check")}>Check all<//>
      <${Button} disabled=${sending || isRunning(jobs.import)} onClick=${() => picker.current.click()}>${sending ? "Sending…" : "Import"}<//>
      <input id="archive" ref=${picker} type="file" accept=".zip" hidden onChange=${upload} />
      <${Button} disabled=${!chosen.length || isRunning(jobs.export)} onClick=${exportThem}>
        ${isAll || !chosen.length ? "Export" : `Export ${counted(chosen.length, "item")}`}
      <//>
    </div>`;
}

export function Chores({ jobs, listed }) {
  return html`
    <${Chore} job=${jobs.check} title="Check" view=${Checked} listed=${listed} />
    <${Chore} job=${jobs.import} title="Import of ${jobs.import?.about.name}" view=${Imported} dismiss=${() => post("exchange/forget")} />
    <${Chore} job=${jobs.export} title="Export" view=${Exported} />`;
}

function Chore({ job, title, view, dismiss = () => steer(job, "dismiss"), ...rest }) {
  return job && html`
    <section id=${job.kind} key=${job.number} class="card">
      <div class="row"><h2 class="grow">${title}</h2>${job.ended && html`<${Button} onClick=${dismiss}>Dismiss<//>`}</div>
      <${Progress} job=${job} />
      <${Message} tone="fault" text=${job.error} />
      <${Message} tone="note" text=${job.state === "stopped" && "It was stopped before its end."} />
      ${job.result && html`<${view} ...${job.result} ...${rest} />`}
    </section>`;
}

/** A finding about an item that has since been mended or removed is left out. */
function Checked({ when, items, views, problems, stamps, listed }) {
  const now = new Map(listed.map((item) => [item.folder, item]));
  const standing = problems.filter(({ folder }) => now.get(folder)?.stamp === stamps[folder]);
  const line = ({ folder, text }) => html`<p class="line"><span><a href=${itemLink(folder)}>${now.get(folder)?.name ?? folder}</a>: ${text}</span></p>`;
  const found = standing.length ? "This was found:" : problems.length ? "The items with faults have been changed since." : "All were sound.";
  const outcome = `On ${moment(when)}, ${counted(items, "item")} and ${counted(views, "view")} were read. ${found}`;
  return html`
    <${Message} tone=${problems.length ? "note" : "ok"} text=${outcome} />
    <div class="lines"><${Some} all=${standing} most="200">${line}<//></div>`;
}

function Imported({ undecided, arrivals }) {
  const line = ({ name, kind, outcome, note }) => html`
    <p class="line"><span>${kind === "scene" && "The scene "}${name} <span class="quiet">${note}</span></span><${Tag} tone=${OUTCOMES[outcome][0]}>${OUTCOMES[outcome][1]}<//></p>`;
  const resolve = (on_conflict) => post("exchange/resolve", { on_conflict });
  return html`
    <${Message} tone="note" text=${undecided && "The archive's version of these differs from yours. Nothing has been changed yet."} />
    <div class="lines"><${Some} all=${arrivals} most="200">${line}<//></div>
    ${undecided && html`
      <div class="row">
        <${Button} onClick=${() => resolve("skip")}>Keep mine, and import the rest<//>
        <${Button} onClick=${() => resolve("replace")}>Take the archive's, and keep mine under Removed<//>
      </div>`}`;
}

function Exported({ file, bytes, items }) {
  return html`
    <div class="row">
      <p class="grow">${counted(items, "item")}, ${number(Math.ceil(bytes / 1e6))} MB. It is on the capture PC as ${file}.</p>
      <a class="button" href=${address("exchange/download")} download>Download</a>
    </div>`;
}
