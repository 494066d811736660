// The Capture page: scan, put down, Enter, verdict, and on to the next without a mouse.
import { app, get, post, useLoaded } from "./api.js";
import { Cameras, toggleLook } from "./cameras.js";
import { Button, Faults, useAction, useSettled } from "./controls.js";
import { Progress } from "./job.js";
import { endsEntry, inField, isTyping, lastBurst, onControl, useKeys } from "./keys.js";
import { counted, html, itemLink, Message, number, Some, Tag, useLayoutEffect, useRef, useState } from "./ui.js";
import { Verdict } from "./verdict.js";

const AMEND_MS = 300;

export function CapturePage({ state }) {
  const [fault, setFault] = useState("");
  // What is typed while a scan is on its way is meant for the name. It is null at other times.
  const typedAhead = useRef(null);
  const { waiting, running, verdict, jobs } = state;
  const [capturing, shown] = [running === "capture", { typedAhead, fault }];
  const hasVerdict = verdict && !waiting && !capturing && running !== "look";
  return html`
    <${Faults.Provider} value=${setFault}>
      <main id="capture-page" class="split">
        <div class="stack">
          ${capturing ? html`<${Capturing} job=${jobs.capture} fault=${fault} />`
          : waiting ? html`<${PutDown} key=${waiting.number} waiting=${waiting} ...${shown} />`
          : html`<${Scan} ...${shown} />`}
          <${Scanner} scanner=${state.scanner} />
          ${state.list && html`<${ShoppingList} state=${state} />`}
          ${state.recent.length > 0 && html`<${Recent} recent=${state.recent} />`}
        </div>
        <div class="stack">
          ${hasVerdict && html`<${Verdict} key=${jobs.capture.number} job=${jobs.capture} verdict=${verdict} />`}
          ${!(hasVerdict && jobs.capture.result) && html`
            <${Cameras} id="capture-cameras" state=${state} mostColumns="4">
              ${[null, "look"].includes(running) && html`<${Button} onClick=${() => toggleLook(state)}>Switch ${running ? "off" : "on"}<//>`}
            <//>`}
        </div>
      </main>
    <//>`;
}

/** The page's one field. Wherever the focus has strayed, typing goes into it, and `send(text, burst)` hears Enter. */
function useEntry(typedAhead, send) {
  const [field, [run]] = [useRef(), useAction()];
  const submit = (burst = "") => run(async () => {
    const before = app.state.waiting?.number;
    typedAhead.current = "";
    try {
      await send(field.current.value, burst);
    } finally {
      if ([before, undefined].includes(app.state.waiting?.number)) typedAhead.current = null;
    }
  });
  useKeys((event) => {
    if (isTyping(event) && event.key !== " " && !inField(event)) field.current.focus();
    else if (endsEntry(event) && !onControl(event)) {
      event.preventDefault();
      submit(lastBurst());
    }
  });
  const noteTyping = (event) => {
    if (typedAhead.current !== null) typedAhead.current += event.data ?? "";
  };
  return { field, submit, noteTyping };
}

function Scan({ typedAhead, fault }) {
  const { field, submit, noteTyping } = useEntry(typedAhead, async (text, burst) => {
    if (!text.trim()) return;
    await post("capture/scan", { text, burst }).catch((error) => {
      field.current?.select();
      throw error;
    });
  });
  useLayoutEffect(() => field.current.focus(), []);
  return html`
    <section id="scan" class="card">
      <h1><label for="code">Scan or type a barcode</label></h1>
      <div class="row">
        <input id="code" ref=${field} class="large digits" inputmode="numeric" maxlength="1000" autocomplete="off" spellcheck=${false}
          placeholder="The digits under the bars" onInput=${noteTyping} />
        <${Button} class="primary large" onClick=${() => submit()}>Next<//>
      </div>
      <${Message} id="scan-error" tone="fault" text=${fault} />
      <${Button} class="link" onClick=${() => post("capture/without-barcode")}>The item has no barcode<//>
    </section>`;
}

/** The form's fields as the console has them, under whatever has been changed here and has yet to reach it. */
function useAmendment(waiting, first) {
  const [own, setOwn] = useState(first);
  const form = { name: waiting.name, choice: waiting.choice, ...own };
  const differs = form.name !== waiting.name || form.choice !== waiting.choice;
  useLayoutEffect(() => {
    if (!differs) return setOwn(null);
    const send = () => post("capture/amend", { waiting: waiting.number, ...form }, { keepalive: true }).catch(console.warn);
    const timer = setTimeout(send, AMEND_MS);
    addEventListener("pagehide", send);
    addEventListener("hashchange", send, true);
    return () => {
      clearTimeout(timer);
      removeEventListener("pagehide", send);
      removeEventListener("hashchange", send, true);
    };
  }, [form.name, form.choice, differs]);
  return [form, (changes) => setOwn({ ...own, ...changes })];
}

function PutDown({ waiting, typedAhead, fault }) {
  const [{ name, choice }, amend] = useAmendment(waiting, typedAhead.current ? { name: typedAhead.current } : null);
  const [settled, touched, [run]] = [useSettled(), useRef(false), useAction()];
  const { field, submit, noteTyping } = useEntry(typedAhead, async (text, burst) => {
    if (settled || touched.current) await post("capture/enter", { waiting: waiting.number, name: text, burst, choice });
  });
  const cancel = () => post("capture/cancel");
  useKeys((event) => event.key === "Escape" && run(cancel));
  useLayoutEffect(() => {
    field.current.focus();
    if (!typedAhead.current) field.current.select();
    typedAhead.current = null;
  }, []);
  const onInput = (event) => {
    touched.current = true;
    noteTyping(event);
    amend({ name: event.target.value });
  };
  const choices = Object.entries(waiting.choices);
  return html`
    <section id="ready" class="card">
      <p class="overline digits" id="ready-code">${waiting.code}</p>
      <h1>Put the item on the middle of the table</h1>
      <label>Name <input id="name" ref=${field} maxlength="200" autocomplete="off" placeholder="Optional" value=${name} onInput=${onInput} /></label>
      <${Message} id="ready-remark" tone="note" text=${waiting.remark} />
      ${choices.length > 1 && html`
        <fieldset aria-label="What to capture">
          ${choices.map(([key, { text }]) => html`
            <label><input type="radio" name="choice" checked=${key === choice} onChange=${() => amend({ choice: key })} />${text}</label>`)}
        </fieldset>`}
      <${Message} id="ready-error" tone="fault" text=${fault} />
      <div class="row">
        <${Button} id="start" class="primary large grow" shortcut="Enter" onClick=${() => submit()}>Capture<//>
        <${Button} id="cancel" class="large" shortcut="Esc" onClick=${cancel}>Cancel<//>
      </div>
    </section>`;
}

function Capturing({ job, fault }) {
  const { code, name, pose } = job.about;
  return html`
    <section id="running" class="card">
      <p class="overline digits">${code}${pose > 1 && ` · pose ${pose}`}</p>
      <h1>${name || "Capturing"}</h1>
      <${Progress} job=${job} />
      <${Message} tone="fault" text=${fault} />
    </section>`;
}

function Scanner({ scanner }) {
  return scanner && html`<p id="scanner" class=${scanner.fault ? "message fault" : "quiet"}>${scanner.text}</p>`;
}

function ShoppingList({ state }) {
  const { data: list, error } = useLoaded(() => get("capture/list"), [state.revision, state.list]);
  const unusable = list?.problems.length > 0 && `${counted(list.problems.length, "line")} to correct`;
  const left = list?.left ? `${number(list.left)} of ${number(list.total)} left` : !unusable && "all done";
  const line = ({ code, name }) => html`
    <${Button} key=${code} class="line" disabled=${state.running === "capture"} onClick=${() => post("capture/scan", { text: code })}>
      <span class="clip">${name || "No name"}</span><span class="quiet digits">${code}</span>
    <//>`;
  return html`
    <section id="shopping" class="card">
      <h2>Shopping list <span id="shopping-count" class="quiet">${list && [left, unusable].filter(Boolean).join(", ")}</span></h2>
      <${Message} tone="fault" text=${error} />
      ${unusable && html`
        <details class="notes" open=${!list.left}>
          <summary>Lines that cannot be used</summary>
          <${Some} all=${list.problems} most="20">${(problem) => html`<${Message} tone="note" text=${problem} />`}<//>
        </details>`}
      ${list?.left > 0 && html`<div id="shopping-left" class="lines"><${Some} all=${list.lines} most=${Infinity} total=${list.left}>${line}<//></div>`}
    </section>`;
}

function Recent({ recent }) {
  return html`
    <section id="recent" class="card">
      <h2>Just captured</h2>
      <div class="lines">
        ${recent.map(({ name, folder, views, flagged }) => html`
          <a key=${folder} class="line" href=${itemLink(folder)}>
            <span class="clip">${name}</span>
            <${Tag} tone=${flagged ? "note" : "ok"}>${flagged ? `${number(flagged)} flagged` : counted(views, "view")}<//>
          </a>`)}
      </div>
    </section>`;
}
