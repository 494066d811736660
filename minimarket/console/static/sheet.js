// Correcting a scene's labels. The console keeps them; this draws them and sends each change.
import { address, attempt, post } from "./api.js";
import { $, checked, counted, fill, h, say, svg } from "./dom.js";

const HINTS = {
  select: "Click a thing, then correct its name in the list, or remove it.",
  add: "Choose the item that was missed, then click on it or drag a box around it.",
  paint: "Paint over what belongs to the chosen thing.",
  erase: "Paint over what does not belong to the chosen thing.",
  join: "Click another part of the chosen thing.",
};
export let sheet = null;
let chosen = null;
let stroke = null;
let queue = Promise.resolve();

const tool = () => checked($("tools"));
const radius = () => Math.ceil(($("brush").valueAsNumber * sheet.width) / 320);
const cssColor = ({ color }) => `rgb(${color})`;
const itemOptions = () =>
  Object.entries(sheet.items).sort((a, b) => a[1].localeCompare(b[1])).map(([code, name]) => new Option(name, code));

export function showSheet(fresh) {
  const isNew = fresh?.number !== sheet?.number;
  sheet = fresh;
  if (!sheet) return;
  if (isNew) {
    chosen = null;
    $("scene").setAttribute("viewBox", `-0.5 -0.5 ${sheet.width} ${sheet.height}`);
    const picture = { x: -0.5, y: -0.5, width: sheet.width, height: sheet.height };
    $("scene").firstChild.replaceWith(svg("image", { ...picture, href: address("try/picture", { sheet: sheet.number }) }));
    $("scene-name").value = sheet.name;
    fill($("new-item"), new Option("Which item?", ""), itemOptions());
    showTool();
  }
  say($("saved"), "");
  say($("sheet-remark"), sheet.remark);
  say($("things-count"), sheet.things.length ? counted(sheet.things.length, "thing") : "Nothing found");
  $("undo").disabled = !sheet.can_undo;
  fill($("outlines"), sheet.things.map(outline), sheet.things.map(caption));
  fill($("things"), sheet.things.map(line));
  choose(sheet.chosen ?? chosen);
}

export function keydown(event) {
  if (!sheet || event.target.closest("input:not([type]), select")) return;
  if ((event.ctrlKey || event.metaKey) && event.key === "z") $("undo").click();
  else if (["Delete", "Backspace"].includes(event.key) && chosen) edit("remove", { label: chosen });
}

function outline(thing) {
  const d = thing.outlines.map((points) => `M${points.join(" ")}Z`).join("");
  return svg("path", { d, fill: cssColor(thing), stroke: cssColor(thing), "data-label": thing.label });
}

function caption({ label, outlines }) {
  const longest = outlines.reduce((a, b) => (a.length > b.length ? a : b));
  const [x, y] = [0, 1].map((axis) => longest.reduce((sum, point) => sum + point[axis], 0) / longest.length);
  return svg("text", { x, y, "font-size": sheet.height / 24 }, String(label));
}

function line(thing) {
  const { label, code, score } = thing;
  const swatch = h("button", { className: "swatch", ariaLabel: `Choose thing ${label}`, onclick: () => choose(label) }, String(label));
  swatch.style.background = cssColor(thing);
  const name = h("select", { ariaLabel: `Item of thing ${label}`, onchange: () => edit("rename", { label, code: name.value }) }, itemOptions());
  name.value = code;
  const remove = h("button", { ariaLabel: `Remove thing ${label}`, title: "Remove", onclick: () => edit("remove", { label }) }, "✕");
  const sureness = h("span", { className: "quiet", title: "How sure the run is" }, score !== null && `${Math.round(100 * score)}%`);
  const row = h("div", { className: "line" }, swatch, name, sureness, remove);
  row.dataset.label = label;
  row.addEventListener("focusin", () => choose(label));
  return row;
}

function choose(label) {
  chosen = sheet.things.some((thing) => thing.label === label) ? label : null;
  for (const element of $("sheet").querySelectorAll("[data-label]")) element.classList.toggle("chosen", Number(element.dataset.label) === chosen);
  const row = $("things").querySelector(".chosen");
  if (row && $("things").scrollHeight > $("things").clientHeight) row.scrollIntoView({ block: "nearest" });
}

/** Changes are sent one after another, so that quick strokes keep their order. */
function edit(change, details) {
  const body = { sheet: sheet.number, ...details };
  $("sheet").classList.add("working");
  queue = queue.then(async () => {
    await attempt($("try-error"), async () => showSheet(await post(`try/${change}`, body)));
    $("sheet").classList.remove("working");
    if (!stroke) $("gesture").removeAttribute("d");
  });
}

function showTool() {
  $("scene").dataset.tool = tool();
  $("new-item").hidden = tool() !== "add";
  $("brush-size").hidden = !["paint", "erase"].includes(tool());
  say($("tool-hint"), HINTS[tool()]);
}

function extendStroke(event) {
  const { x, y } = new DOMPoint(event.clientX, event.clientY).matrixTransform($("scene").getScreenCTM().inverse());
  stroke.push([Math.round(x), Math.round(y)]);
  const [first, last] = [stroke[0], stroke.at(-1)];
  const boxing = tool() === "add";
  $("gesture").setAttribute("d", boxing ? `M${first}H${last[0]}V${last[1]}H${first[0]}Z` : `M${first} ${stroke.join(" ")}`);
  $("gesture").setAttribute("stroke-width", boxing ? sheet.width / 320 : 2 * radius());
}

$("scene").onpointerdown = (event) => {
  if (event.button) return;
  const label = Number(event.target.dataset.label);
  if (tool() === "select" || (tool() !== "add" && !chosen)) return choose(label);
  if (tool() === "join") return label && label !== chosen && edit("join", { label: chosen, other: label });
  $("scene").setPointerCapture(event.pointerId);
  stroke = [];
  extendStroke(event);
};
$("scene").onpointermove = (event) => stroke && extendStroke(event);
$("scene").onpointerup = () => {
  const done = stroke;
  stroke = null;
  if (!done) return;
  if (tool() === "add") edit("add", { code: $("new-item").value, start: done[0], end: done.at(-1) });
  else edit("paint", { label: chosen, stroke: done, radius: radius(), erase: tool() === "erase" });
};
$("scene").onpointercancel = () => (stroke = null);
$("tools").onchange = showTool;
$("undo").onclick = () => edit("undo");
