// The Dataset page. All items are searched here in the browser, and only those in sight are drawn.
import { address, app, get, post, useLoaded } from "./api.js";
import { Chores, ChoreButtons } from "./chores.js";
import { Button, notify } from "./controls.js";
import { ItemDialog } from "./item.js";
import { endsEntry, inField, isTyping, lastBurst, useKeys } from "./keys.js";
import { byName, matching, searchable } from "./search.js";
import { counted, html, itemLink, Message, moment, number, Tag, useLayoutEffect, useMemo, useRef, useState } from "./ui.js";

const PAGE = 48;
const STATES = {
  complete: ["ok", "Complete"],
  flagged: ["note", "Flagged"],
  unfinished: ["note", "Unfinished"],
  damaged: ["fault", "Damaged"],
  duplicate: ["fault", "Same barcode"],
  unreadable: ["fault", "Unreadable"],
  unchecked: ["plain", "Checking…"],
};

export const StateTag = ({ state }) => html`<${Tag} tone=${STATES[state][0]}>${STATES[state][1]}<//>`;

export function DatasetPage({ state, path: [folder, view] }) {
  const { data: listing, error } = useLoaded(() => get("dataset"), [state.revision, state.checks]);
  const [[query, setQuery], [filter, setFilter], [most, setMost], field] = [useState(""), useState(""), useState(PAGE), useRef()];
  const removed = filter === "removed";
  const all = useMemo(() => searchable(!listing ? [] : removed ? listing.removed : byName(listing.items)), [listing, removed]);
  const find = (text) => matching(all, text).filter((item) => removed || !filter || item.state === filter);
  const matches = useMemo(() => find(query), [all, query, filter]);
  const search = (text) => (setQuery(text), setMost(PAGE));

  useKeys((event) => isTyping(event) && event.key !== " " && !inField(event) && field.current.focus());
  async function onKeyDown(event) {
    if (!endsEntry(event)) return;
    event.preventDefault();
    const text = event.target.value;
    const code = await get("dataset/scanned", { text, burst: lastBurst() }).catch(() => null);
    if (field.current?.value !== text) return;
    const found = find(code ?? text);
    search(code ?? text);
    if (found.length === 1 && !removed) location.hash = itemLink(found[0].folder);
  }

  const items = matches.length === all.length ? counted(all.length, "item") : `${number(matches.length)} of ${counted(all.length, "item")}`;
  const views = counted(matches.reduce((sum, item) => sum + item.views, 0), "view");
  const needy = listing?.items.filter((item) => STATES[item.state][0] === "fault") ?? [];
  return html`
    <main id="dataset-page" class="stack">
      <div class="row">
        <input id="search" ref=${field} type="search" class="grow" placeholder="Search by name or barcode" aria-label="Search" autocomplete="off"
          value=${query} onInput=${(event) => search(event.target.value)} onKeyDown=${onKeyDown} />
        <select id="filter" aria-label="Which items" value=${filter} onChange=${(event) => setFilter(event.target.value)}>
          <option value="">All items</option>
          ${Object.entries(STATES).map(([value, [, words]]) => value !== "unchecked" && html`<option value=${value}>${words}</option>`)}
          <option value="removed">Removed</option>
        </select>
        <span id="count" class="quiet" role="status">${listing && (removed ? items : `${items}, ${views}`)}</span>
        <${ChoreButtons} jobs=${state.jobs} chosen=${removed ? [] : matches} isAll=${!removed && matches.length === all.length} />
      </div>
      <${Message} tone="fault" text=${error} />
      ${needy.length > 0 && html`
        <p id="needy" class="message fault">
          To be mended: ${needy.slice(0, 8).map((item, index) => [index > 0 && ", ", html`<a href=${itemLink(item.folder)}>${item.name}</a>`])}
          ${needy.length > 8 && `, and ${number(needy.length - 8)} more`}.
        </p>`}
      <${Chores} jobs=${state.jobs} listed=${listing?.items ?? []} />
      <div id="items">
        ${matches.slice(0, most).map((item) => html`
          <${removed ? RemovedCard : Card} key=${item.ticket ?? item.folder} item=${item} simulated=${item.simulated && !state.simulated} />`)}
      </div>
      ${listing && !matches.length && html`
        <p class="empty">${all.length || filter ? "No item matches." : "The dataset has no items yet. Record one on the Capture page, or import an archive."}</p>`}
      ${most < matches.length && html`<${More} key=${most} show=${() => setMost(most + PAGE)} />`}
      ${folder && html`<${ItemDialog} key=${folder} state=${state} folder=${folder} view=${view ? Number(view) : null} onClose=${closeItem} onRemoved=${offerUndo} />`}
    </main>`;
}

/** Leaves no trace of the item in the history, where Back would find it. */
function closeItem() {
  if (app.cameFrom === "#dataset") history.back();
  else location.replace("#dataset");
}

function offerUndo(removed) {
  notify("note", `Removed ${removed.name}. It is kept under Removed.`, { words: "Undo", run: () => restore(removed) });
}

async function restore({ ticket, name }) {
  if ((await post("dataset/restore", { ticket })) !== undefined) notify("ok", `${name} is back in the dataset.`);
}

function Card({ item: { folder, name, code, views, state, stamp }, simulated }) {
  return html`
    <a class="item" href=${itemLink(folder)} title=${name}>
      <img class="picture" loading="lazy" alt="" src=${address("dataset/thumbnail", { folder, stamp })} />
      <div>
        <strong>${name}</strong>
        <span class="quiet clip">${code ?? "No barcode"}${simulated && " · simulated"}</span>
        <span class="row"><span class="quiet">${counted(views, "view")}</span><${StateTag} state=${state} /></span>
      </div>
    </a>`;
}

function RemovedCard({ item }) {
  return html`
    <div class="item">
      <img class="picture" loading="lazy" alt="" src=${address("dataset/thumbnail", { ticket: item.ticket })} />
      <div>
        <strong>${item.name}</strong>
        <span class="quiet clip">${item.key}</span>
        <span class="quiet">${counted(item.views, "view")}</span>
        <time class="quiet" datetime=${item.when}>${item.when && moment(item.when)}</time>
        <${Button} onClick=${() => restore(item)}>Restore<//>
      </div>
    </div>`;
}

function More({ show }) {
  const button = useRef();
  useLayoutEffect(() => {
    const observer = new IntersectionObserver((entries) => entries.at(-1).isIntersecting && show(), { rootMargin: "300px" });
    observer.observe(button.current);
    return () => observer.disconnect();
  }, []);
  return html`<button type="button" ref=${button} onClick=${show}>Show more</button>`;
}
