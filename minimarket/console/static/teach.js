// The Teach page: which items a run lacks, and teaching it those and the corrected scenes.
import { get, post, useLoaded } from "./api.js";
import { Button } from "./controls.js";
import { StateTag } from "./dataset.js";
import { isRunning, Progress } from "./job.js";
import { counted, html, itemLink, Message, number, percent, Some, Tag, useState } from "./ui.js";

const NEW = "";

export function TeachPage({ state }) {
  const job = state.jobs.teach;
  const { data: facts, error } = useLoaded(() => get("teach"), [state.revision, state.checks, job?.number, job?.ended]);
  const [[picked, pick], [name, setName]] = [useState(null), useState(null)];
  if (!facts) return html`<main><${Message} tone="fault" text=${error} /></main>`;

  const teaching = isRunning(job);
  const runs = Object.keys(facts.runs);
  const chosen = teaching ? job.about.run : [picked, job?.about.run, runs[0], NEW].find((each) => each === NEW || runs.includes(each));
  const [run, newName] = [facts.runs[chosen], name ?? (runs.length ? "" : "groceries-run")];
  const start = async (scenes) => {
    await post("teach/start", { run: chosen || newName, new: !chosen, scenes });
    pick(null);
  };
  const blocked = teaching || facts.obstacles.length > 0 || !facts.items.length;
  // A new run that failed early has left no folder, and is not in the list.
  const own = job && (job.about.run === chosen || !runs.includes(job.about.run)) ? job : null;
  const outcome = (scenes) => own?.about.scenes === scenes && html`<${Outcome} job=${own} />`;
  const wanted = new Set(run ? [...run.lacking, ...run.changed] : facts.items.map(({ folder }) => folder));
  const toLearn = facts.items.filter(({ folder }) => wanted.has(folder));
  return html`
    <main id="teach-page" class="split wide">
      <div class="stack">
        <section class="card">
          <h1>Teach a run the items</h1>
          <p>A run is a model that finds items. It can be used, and items can be captured, while it learns more.</p>
          <div class="row">
            <label class="grow">Run
              <select id="teach-run" value=${chosen} disabled=${teaching} onChange=${(event) => pick(event.target.value)}>
                ${[...new Set([...runs, chosen])].filter(Boolean).map((each) => html`<option key=${each} value=${each}>${each}</option>`)}
                <option key="" value=${NEW}>A new run</option>
              </select>
            </label>
            ${!chosen && html`<label class="grow">Its name <input maxlength="60" value=${newName} onInput=${(event) => setName(event.target.value)} /></label>`}
          </div>
          ${facts.problems.map((text) => html`<${Message} tone="note" text=${text} />`)}
          <${Lacking} run=${run} toLearn=${toLearn} total=${facts.items.length} teaching=${teaching} />
          <${Obstacles} items=${facts.obstacles} />
          ${outcome(false)}
          ${!teaching && html`
            <div class="row">
              <${Button} id="teach" class="primary" disabled=${blocked} onClick=${() => start(false)}>
                ${run && !run.finished ? "Go on teaching" : toLearn.length || !run ? `Teach ${counted(toLearn.length, "item")}` : "Bring it up to date"}
              <//>
              ${run?.finished && html`<a class="button" href="#try">Try it</a>`}
            </div>`}
        </section>
      </div>
      <div class="stack">
        <section id="teach-scenes" class="card">
          <h2>Learn from corrected scenes</h2>
          <p>
            ${facts.scenes ? `${counted(facts.scenes, "scene")} corrected so far. ` : "None is corrected yet. "}
            Correct what the run gets wrong on the <a href="#try">Try it</a> page, and it learns your items as your camera sees them.
          </p>
          ${outcome(true)}
          ${run?.scenes?.after && !teaching && html`<${BeforeAndAfter} ...${run.scenes} />`}
          ${!teaching && html`
            <div class="row">
              <${Button} class="primary" disabled=${blocked || !facts.scenes || !run?.finished} onClick=${() => start(true)}>
                Learn from ${facts.scenes ? counted(facts.scenes, "scene") : "the scenes"}
              <//>
            </div>`}
        </section>
        ${run?.finished && html`<${Confusions} confusions=${run.confusions} />`}
      </div>
    </main>`;
}

function Outcome({ job }) {
  return html`
    <${Progress} job=${job} />
    <${Message} tone="fault" text=${job.error} />
    <${Message} tone="note" text=${job.state === "stopped" && "Teaching was stopped. Start it again, and it goes on from there."} />`;
}

function Lacking({ run, toLearn, total, teaching }) {
  if (!total) return html`<p class="message note">The dataset has no items yet. Record some on the <a href="#capture">Capture</a> page.</p>`;
  if (!toLearn.length) return !teaching && html`<${Message} id="lacking" tone="ok" text="It knows every item of the dataset: ${number(total)} in all." />`;
  const line = ({ folder, name }) => html`
    <a key=${folder} class="line" href=${itemLink(folder)}>
      <span class="clip">${name}</span><${Tag} tone="note">${run?.changed.includes(folder) ? "Changed since" : "Not learnt"}<//>
    </a>`;
  return html`
    <div id="lacking">
      <h2>${number(toLearn.length)} of ${counted(total, "item")} to learn</h2>
      <div class="lines"><${Some} all=${toLearn} most="200">${line}<//></div>
    </div>`;
}

function Obstacles({ items }) {
  const line = ({ folder, name, state }) => html`
    <a key=${folder} class="line" href=${itemLink(folder)}><span class="clip">${name}</span><${StateTag} state=${state} /></a>`;
  return items.length > 0 && html`
    <div id="obstacles">
      <${Message} tone="note" text="Finish, mend or remove these first. A run would learn them wrongly." />
      <div class="lines"><${Some} all=${items} most="50">${line}<//></div>
    </div>`;
}

function BeforeAndAfter({ before, after }) {
  const row = (words, { copies, found, wrong }) => html`<tr><td>${words}</td><td>${number(found)} of ${number(copies)}</td><td>${number(wrong)}</td></tr>`;
  return html`
    <table id="before-and-after"><tr><th /><th>Items found</th><th>Wrong finds</th></tr>${row("Before", before)}${row("After", after)}</table>
    <p class="quiet">These are the scenes that it learnt from. Try new ones to see how well it does on those.</p>`;
}

function Confusions({ confusions }) {
  return html`
    <section id="confusions" class="card">
      <h2>Items that it confuses</h2>
      ${!confusions.length ? html`<p class="quiet">None, in its own trial after teaching.</p>` : html`
        <table class="wordy">
          <tr><th>Item</th><th>Taken for</th><th>How often</th></tr>
          ${confusions.map(({ item, taken_for, share }) => html`<tr><td>${item}</td><td>${taken_for}</td><td>${percent(share)}</td></tr>`)}
        </table>
        <p class="quiet">Capture such items in another pose too, or correct scenes that show them.</p>`}
    </section>`;
}
