// Choosing an item by typing part of its name. Nothing changes until Enter or a click.
import { Button, Dialog } from "./controls.js";
import { byName, ranked, searchable } from "./search.js";
import { html, Some, useLayoutEffect, useMemo, useRef, useState } from "./ui.js";

const MOST_SHOWN = 60;

/** `names` maps codes to names, and `typed` is what has been typed already. */
export function Picker({ names, typed = "", onPick, onClose }) {
  const [[query, setQuery], [at, setAt], field, list] = [useState(typed), useState(0), useRef(), useRef()];
  const all = useMemo(() => searchable(byName(Object.entries(names).map(([key, name]) => ({ key, name })))), [names]);
  const matches = ranked(all, query);
  useLayoutEffect(() => field.current.setSelectionRange(typed.length, typed.length), []);
  useLayoutEffect(() => void list.current.querySelector(".chosen")?.scrollIntoView({ block: "nearest" }), [at]);
  const onKeyDown = (event) => {
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (step) setAt(Math.max(0, Math.min(at + step, matches.length - 1, MOST_SHOWN - 1)));
    else if (event.key !== "Enter") return;
    else if (matches[at] && (query || at)) onPick(matches[at].key);
    event.preventDefault();
  };
  const line = ({ key, name }, index) => html`
    <button type="button" key=${key} class="line ${index === at && (query || at) ? "chosen" : ""}" onClick=${() => onPick(key)}>
      <span>${name}</span><span class="quiet digits">${key !== name && key}</span>
    </button>`;
  return html`
    <${Dialog} id="picker" class="small" aria-label="Which item is it?" onClose=${onClose}>
      <div class="row"><h2 class="grow">Which item is it?</h2><${Button} shortcut="Esc" onClick=${onClose}>Cancel<//></div>
      <input ref=${field} autofocus aria-label="Name or barcode" placeholder="Type part of its name, or scan it" autocomplete="off" value=${query}
        onInput=${(event) => (setQuery(event.target.value), setAt(0))} onKeyDown=${onKeyDown} />
      <div class="lines" ref=${list}>
        <${Some} all=${matches} most=${MOST_SHOWN}>${line}<//>
        ${!matches.length && html`<p class="quiet rest">No item matches. One that is not listed has to be captured first.</p>`}
      </div>
    <//>`;
}
