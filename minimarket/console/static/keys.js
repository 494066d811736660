// The keyboard, which may be a scanner. The page only notes how keys came; the console's parser says what they mean.
import { useLayoutEffect, useRef } from "./ui.js";

const SCANNER_GAP_MS = 60;
const STRAY_MS = 5000;
const SUFFIX_MS = 400;
const SHORTEST_STRAY = 4;

let lastKeyAt = -Infinity;
let scanEndedAt = -Infinity;
let burst = "";
let endedBurst = "";
let stray = "";
let onStray = () => {};

export const isTyping = (event) => event.key?.length === 1 && !event.metaKey && event.ctrlKey === event.altKey;
export const inField = (event) => Boolean(event.target.closest?.("input:not([type=radio], [type=checkbox], [type=range]), select"));
export const onControl = (event) => Boolean(event.target.closest?.("button, a, summary"));
export const dialogIsOpen = () => Boolean(document.querySelector("dialog[open]"));

/** While an Enter or a Tab is handled: the keys before it that came faster than people type. */
export const lastBurst = () => endedBurst;

/** Whether this key ends an entry. Some scanners end with Tab. */
export const endsEntry = (event) => (event.key === "Enter" && !event.repeat && !event.isComposing) || (event.key === "Tab" && endedBurst.length >= 8);

/** `handler` gets the scans that arrive while no field has the cursor. Their Enter or Tab presses nothing. */
export function onStrayScan(handler) {
  onStray = handler;
}

addEventListener("keydown", (event) => {
  const swallow = () => (event.preventDefault(), event.stopImmediatePropagation());
  const gap = event.timeStamp - lastKeyAt;
  if (gap > STRAY_MS) stray = "";
  // A scanner that ends with a line feed types Ctrl-J, which would open the browser's downloads.
  if (event.ctrlKey && event.key === "j") return swallow();
  if (isTyping(event)) {
    burst = gap > SCANNER_GAP_MS ? event.key : burst + event.key;
    lastKeyAt = event.timeStamp;
    if (inField(event)) stray = "";
    else if (event.key !== " " || (stray && gap <= SCANNER_GAP_MS)) stray += event.key;
    if (event.key === " " && stray.endsWith(" ") && gap <= SCANNER_GAP_MS) swallow();
  } else if (event.key === "Enter" || event.key === "Tab") {
    const scanned = inField(event) ? "" : stray;
    [endedBurst, burst, stray] = [burst, "", ""];
    if (scanned.length >= SHORTEST_STRAY) {
      scanEndedAt = performance.now();
      onStray(scanned);
    }
    if (performance.now() - scanEndedAt < SUFFIX_MS) swallow();
  } else if (event.key === "Backspace") burst = "";
}, true);
addEventListener("pointerdown", () => (burst = stray = ""), true);

/** Handle keys pressed anywhere but in a dialog. */
export function useKeys(handler) {
  const latest = useRef();
  latest.current = handler;
  useLayoutEffect(() => {
    const listener = (event) => dialogIsOpen() || event.defaultPrevented || latest.current(event);
    addEventListener("keydown", listener);
    return () => removeEventListener("keydown", listener);
  }, []);
}
