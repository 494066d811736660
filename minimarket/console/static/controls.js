// Controls. An action cannot fire twice, or from a control that has only just appeared.
import { app, Unreachable, update } from "./api.js";
import { createContext, html, useContext, useLayoutEffect, useRef, useState } from "./ui.js";

const SETTLE_MS = 400;
const DOUBLE_CLICK_MS = 500;
const DOUBLE_CLICK_PIXELS = 24;

export const notify = (tone, text, action) => update({ notice: text ? { tone, text, action } : null });

/** Where an action's fault is shown: at the foot of the page, unless a part of it says otherwise. */
export const Faults = createContext((text) => (text || app.notice?.tone === "fault") && notify("fault", text));

/** False at first, for longer than the gap between the halves of a double click or a scanner's two Enters. */
export function useSettled() {
  const [settled, setSettled] = useState(false);
  useLayoutEffect(() => {
    const timer = setTimeout(setSettled, SETTLE_MS, true);
    return () => clearTimeout(timer);
  }, []);
  return settled;
}

/** `run(work)` shows why the work failed, and does nothing while earlier work is on its way. */
export function useAction() {
  const [showFault, busy, [pending, setPending]] = [useContext(Faults), useRef(false), useState(false)];
  async function run(work) {
    if (busy.current) return;
    setPending((busy.current = true));
    showFault("");
    try {
      await work();
    } catch (error) {
      showFault(error instanceof Unreachable ? "The console did not answer, so that may not have been done." : error.message);
    }
    setPending((busy.current = false));
  }
  return [run, pending];
}

export function Button({ onClick, shortcut, children, ...rest }) {
  const [settled, [run, pending]] = [useSettled(), useAction()];
  return html`
    <button type="button" ...${rest} aria-disabled=${!settled || pending} aria-busy=${pending} onClick=${() => settled && run(onClick)}>
      ${children}${shortcut && html`<kbd>${shortcut}</kbd>`}
    </button>`;
}

/** For what is harmless, and is meant to be pressed again and again. */
export const Repeater = (props) => html`<button type="button" data-repeats ...${props} />`;

let lastClick = null;

function isSecondClick(event) {
  if (!event.detail || event.target.closest("[data-repeats], input, select, label, summary, svg, canvas")) return false;
  const near = lastClick && Math.hypot(event.clientX - lastClick.x, event.clientY - lastClick.y) < DOUBLE_CLICK_PIXELS;
  return event.detail > 1 || (near && performance.now() - lastClick.time < DOUBLE_CLICK_MS);
}

// The first click may have moved another control under the pointer. The second neither presses nor focuses it.
addEventListener("mousedown", (event) => event.target.closest("button, a") && isSecondClick(event) && event.preventDefault(), true);
addEventListener("click", (event) => {
  if (isSecondClick(event) && event.target.closest("button, a")) {
    event.preventDefault();
    event.stopPropagation();
  }
  if (event.detail) lastClick = { x: event.clientX, y: event.clientY, time: performance.now() };
}, true);

/** One of a few `options`, which map values to their words. */
export function Switch({ name, options, value, onChange }) {
  return html`
    <fieldset class="switch" aria-label=${name}>
      ${Object.entries(options).map(([option, words]) => html`
        <label><input type="radio" name=${name} checked=${option === value} onChange=${() => onChange(option)} />${words}</label>`)}
    </fieldset>`;
}

/** Modal for as long as it is drawn. */
export function Dialog({ onClose, children, ...rest }) {
  const [element, [fault, setFault]] = [useRef(), useState("")];
  useLayoutEffect(() => {
    const dialog = element.current;
    dialog.showModal();
    return () => dialog.close();
  }, []);
  const onKeyDown = (event) => {
    if (event.key !== "Escape") return;
    event.preventDefault();
    event.stopPropagation();
    if (!event.repeat) onClose();
  };
  const onCancel = (event) => event.target === element.current && onClose();
  return html`
    <dialog ref=${element} ...${rest} onKeyDown=${onKeyDown} onCancel=${onCancel}>
      <${Faults.Provider} value=${setFault}>${children}<//>
      ${fault && html`<p class="message fault foot" role="alert">${fault}</p>`}
    </dialog>`;
}
