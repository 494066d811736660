// What every view is made of. In `html` templates a string only ever becomes text, so a name cannot become markup.
import htm from "./vendor/htm.js";
import { h } from "./vendor/preact.js";

export { createContext, render } from "./vendor/preact.js";
export { useContext, useLayoutEffect, useMemo, useReducer, useRef, useState } from "./vendor/hooks.js";

export const html = htm.bind(h);

export const number = (value) => value.toLocaleString("en");
export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
export const percent = (share) => `${Math.round(100 * share)}%`;
export const moment = (iso) => new Date(iso).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
export const itemLink = (folder, view = "") => `#dataset/${encodeURIComponent(folder)}/${view}`;

export const Tag = ({ tone, id, children }) => html`<span id=${id} class="tag ${tone}">${children}</span>`;

/** Nothing, if there is no text. */
export function Message({ tone, id, text }) {
  return text ? html`<p id=${id} class="message ${tone}" role=${tone === "fault" ? "alert" : "status"}>${text}</p>` : null;
}

/** The first of a long list, and a word about the rest. */
export function Some({ all, most, total = all.length, children: view }) {
  const rest = total - Math.min(all.length, most);
  return [all.slice(0, most).map(view), rest > 0 && html`<p class="quiet rest">And ${number(rest)} more.</p>`];
}
