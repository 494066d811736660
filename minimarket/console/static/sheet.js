// Correcting a scene's labels. The console keeps them; this draws them and sends each change.
import { post } from "./api.js";
import { Button, Repeater, Switch, useAction } from "./controls.js";
import { accept, delivered, edit, edits } from "./edits.js";
import { inField, isTyping, onControl, useKeys } from "./keys.js";
import { Picker } from "./picker.js";
import { Stage } from "./stage.js";
import { counted, html, Message, percent, useLayoutEffect, useMemo, useRef, useState } from "./ui.js";

const IGNORED = "";
const TOOLS = { select: "Select", add: "Add", paint: "Paint", erase: "Erase", join: "Join" };
const HINTS = {
  select: "Click an item, then correct its name in the list, or remove it. Scroll to zoom, and drag to move.",
  add: "Choose the item that was missed, then click on it or drag a box around it.",
  paint: "Paint over what belongs to the chosen item. Click another item to choose that one.",
  erase: "Paint over what does not belong to the chosen item. Click another item to choose that one.",
  join: "Click another part of the chosen item.",
};

export function Sheet({ sheet, names: known }) {
  const [[tool, setTool], [brush, setBrush], [picked, choose]] = [useState("select"), useState(4), useState(null)];
  const [[adding, setAdding], [picking, setPicking]] = [useState(null), useState(null)];
  const names = useMemo(() => ({ ...sheet.names, ...known, [IGNORED]: "(Unclear: counts neither way)" }), [sheet.names, known]);
  const instances = sheet.instances.map((each) => ({ ...each, name: names[each.code] ?? each.code }));
  const chosen = instances.some(({ label }) => label === picked) ? picked : null;
  const rename = (label, typed) => setPicking({ typed, onPick: (code) => edit("rename", { label, code }) });
  const remove = (label) => (choose(null), edit("remove", { label }));
  const add = async (start, end, code = adding) => {
    if (code === null) return setPicking({ onPick: (first) => (setAdding(first), add(start, end, first)) });
    choose((await edit("add", { code, start, end }))?.added);
  };

  useKeys((event) => {
    if (inField(event)) return;
    const key = (event.ctrlKey || event.metaKey) && event.key.toLowerCase();
    if (key === "z" || key === "y") {
      event.preventDefault();
      edit(key === "y" || event.shiftKey ? "redo" : "undo");
    } else if (chosen && !event.repeat && (event.key === "Delete" || (event.key === "Backspace" && !onControl(event)))) remove(chosen);
    else if (chosen && isTyping(event) && event.key !== " ") {
      event.preventDefault();
      rename(chosen, event.key);
    }
  });
  return html`
    <div id="sheet" class="split mirrored">
      <section class="card">
        <div class="row">
          <${Switch} name="Tool" options=${TOOLS} value=${tool} onChange=${setTool} />
          ${tool === "add" && html`
            <${Button} id="new-item" class="name grow" onClick=${() => setPicking({ onPick: setAdding })}><span class="clip">${names[adding] ?? "Which item?"}</span><//>`}
          ${["paint", "erase"].includes(tool) && html`
            <label class="inline">Brush <input type="range" min="1" max="12" value=${brush} onInput=${(event) => setBrush(event.target.valueAsNumber)} /></label>`}
          <${Repeater} class="end" disabled=${!sheet.can_undo} onClick=${() => edit("undo")}>Undo<//>
          <${Repeater} disabled=${!sheet.can_redo} onClick=${() => edit("redo")}>Redo<//>
        </div>
        <p class="quiet">${HINTS[tool]}</p>
        <${Stage} ...${{ sheet, instances, tool, brush, chosen, choose, add }} />
      </section>
      <div class="stack">
        <section class="card">
          <${Origin} sheet=${sheet} />
          <div id="instances" class="lines">
            ${instances.map((each) => html`<${Row} key=${each.label} ...${each} isChosen=${each.label === chosen} ...${{ choose, rename, remove }} />`)}
          </div>
        </section>
        <${Save} key=${sheet.saved_as} sheet=${sheet} />
      </div>
      ${picking && html`
        <${Picker} names=${names} typed=${picking.typed} onClose=${() => setPicking(null)} onPick=${(code) => (setPicking(null), picking.onPick(code))} />`}
    </div>`;
}

/** Says whose labels these are, and offers the other's. */
function Origin({ sheet }) {
  const [count, fromRun] = [sheet.instances.length, sheet.origin === "run"];
  const whose = sheet.unsaved ? "corrected" : fromRun ? "as the run found them" : sheet.labelled && "as labelled";
  const reopen = async () => {
    await delivered();
    accept(await post("try/open", { run: sheet.run, scene: sheet.source, afresh: !fromRun }));
  };
  return html`
    <h2><span id="instances-count">${count ? counted(count, "item") : "No items"}</span> <span id="origin" class="quiet">${count > 0 && whose}</span></h2>
    ${sheet.remark && html`<p id="sheet-remark" class="quiet">${sheet.remark}</p>`}
    ${sheet.labelled && sheet.run && html`<${Button} class="link" onClick=${reopen}>${fromRun ? "Show the saved labels" : "Show what the run finds"}<//>`}`;
}

function Row({ label, name, score, color, isChosen, choose, rename, remove }) {
  const row = useRef();
  useLayoutEffect(() => {
    const [line, list] = [row.current, row.current.parentElement];
    if (isChosen) list.scrollTop = Math.max(Math.min(list.scrollTop, line.offsetTop), line.offsetTop + line.offsetHeight - list.clientHeight);
  }, [isChosen]);
  return html`
    <div ref=${row} class="line ${isChosen ? "chosen" : ""}" data-label=${label} onFocusIn=${() => choose(label)}>
      <button type="button" class="swatch" style=${{ background: `rgb(${color})` }} aria-label="Choose number ${label}" onClick=${() => choose(label)}>${label}</button>
      <button type="button" class="name" title="Change the name" onClick=${() => rename(label)}>${name}</button>
      <span class="quiet" title="How sure the run is">${score !== null && percent(score)}</span>
      <${Button} aria-label="Remove number ${label}" title="Remove" onClick=${() => remove(label)}>✕<//>
    </div>`;
}

function Save({ sheet }) {
  const [[name, setName], [run]] = [useState(sheet.name), useAction()];
  const save = () => edit("save", { name });
  const waiting = edits.waiting.length;
  const isSaved = sheet.saved_as && sheet.origin === "labels" && !sheet.unsaved;
  const [tone, status] = waiting ? ["busy", `Sending ${counted(waiting, "change")}…`] : isSaved ? ["ok", `Saved as ${sheet.source}`] : ["note", sheet.unsaved && "Not saved yet"];
  return html`
    <section id="save" class="card">
      <label>Scene name
        <input id="scene-name" maxlength="60" autocomplete="off" value=${name} onInput=${(event) => setName(event.target.value)}
          onKeyDown=${(event) => event.key === "Enter" && run(save)} />
      </label>
      <${Button} class="primary" onClick=${save}>${name.trim() === sheet.saved_as ? "Save again" : "Save as a labelled scene"}<//>
      <${Message} id="saved" tone=${tone} text=${status} />
      ${isSaved && !waiting && html`<a href="#teach">Teach the run what you corrected</a>`}
    </section>`;
}
