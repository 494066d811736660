// The scene's image with its instances drawn on it, zoom, and the pointer's gestures.
import { address } from "./api.js";
import { Repeater } from "./controls.js";
import { edit, edits } from "./edits.js";
import { html, useLayoutEffect, useRef, useState } from "./ui.js";

const MOST_ZOOM = 12;
const CLICK_PIXELS = 5;
const FONT_PIXELS = 13;
const SHORTEST_LINE = 14;

const clamp = (value, low, high) => Math.min(high, Math.max(low, value));
const line = (points) => `M${points[0]} ${points.join(" ")}`;
const rectangle = ([left, top], [right, bottom]) => `M${left},${top}H${right}V${bottom}H${left}Z`;

export function Stage({ sheet, instances, tool, brush, chosen, choose, add }) {
  const { width, height } = sheet;
  const [element, gesture, [drawn, setDrawn], [room, setRoom]] = [useRef(), useRef(), useState(null), useState([width, height])];
  const [[view, setView], [showNames, setShowNames]] = [useState({ left: 0, top: 0, zoom: 1 }), useState(true)];
  const scale = view.zoom * Math.min(room[0] / width, room[1] / height) || 1;
  const radius = Math.ceil((brush * width) / 320 / view.zoom);
  useLayoutEffect(() => {
    const observer = new ResizeObserver(([{ contentRect }]) => setRoom([contentRect.width, contentRect.height]));
    observer.observe(element.current);
    return () => observer.disconnect();
  }, []);

  const moveTo = (left, top, zoom) => setView({ left: clamp(left, 0, width - width / zoom), top: clamp(top, 0, height - height / zoom), zoom });
  function magnify(factor, [x, y] = [view.left + width / view.zoom / 2, view.top + height / view.zoom / 2]) {
    const zoom = clamp(view.zoom * factor, 1, MOST_ZOOM);
    moveTo(x - ((x - view.left) * view.zoom) / zoom, y - ((y - view.top) * view.zoom) / zoom, zoom);
  }
  function pixel({ clientX, clientY }) {
    const { x, y } = new DOMPoint(clientX, clientY).matrixTransform(element.current.getScreenCTM().inverse());
    return [Math.round(x), Math.round(y)];
  }

  function onPointerDown(event) {
    if (event.button || !event.isPrimary) return;
    element.current.setPointerCapture(event.pointerId);
    const kind = tool === "add" ? "box" : ["paint", "erase"].includes(tool) && chosen ? "stroke" : "pan";
    gesture.current = { kind, down: event, view, label: Number(event.target.dataset.label), points: [pixel(event)], moved: false };
  }
  function onPointerMove(event) {
    const now = gesture.current;
    if (!now || !event.isPrimary) return;
    const [across, down] = [event.clientX - now.down.clientX, event.clientY - now.down.clientY];
    now.moved ||= Math.hypot(across, down) > CLICK_PIXELS;
    if (now.kind === "pan") return now.moved && moveTo(now.view.left - across / scale, now.view.top - down / scale, view.zoom);
    now.points.push(pixel(event));
    setDrawn({ ...now });
  }
  function onPointerUp(event) {
    const done = gesture.current;
    if (!done || !event.isPrimary) return;
    onPointerCancel();
    const { kind, label, points, moved } = done;
    if (!moved && tool === "join" && chosen && label && label !== chosen) edit("join", { label: chosen, other: label });
    // A click on another instance chooses it, whatever the tool.
    else if (!moved && (kind === "pan" || (label && (kind === "box" || label !== chosen)))) choose(label);
    else if (kind === "box") add(points[0], moved ? points.at(-1) : points[0]);
    else if (kind === "stroke") edit("paint", { label: chosen, stroke: points, radius, erase: tool === "erase" });
  }
  function onPointerCancel() {
    gesture.current = null;
    setDrawn(null);
  }
  function onWheel(event) {
    if (event.deltaY > 0 && view.zoom === 1) return;
    event.preventDefault();
    magnify(event.deltaY < 0 ? 1.2 : 1 / 1.2, pixel(event));
  }

  const sketch = ({ stroke, radius, start, end }) =>
    stroke ? html`<path d=${line(stroke)} stroke-width=${2 * radius} />` : start && html`<path d=${rectangle(start, end)} stroke-width=${2 / scale} />`;
  return html`
    <div class="stage">
      <svg id="scene" ref=${element} role="img" aria-label="The scene, with each item outlined" data-tool=${tool} data-zoomed=${view.zoom > 1}
        viewBox="${view.left - 0.5} ${view.top - 0.5} ${width / view.zoom} ${height / view.zoom}"
        ...${{ onPointerDown, onPointerMove, onPointerUp, onPointerCancel, onWheel }}>
        <image x="-0.5" y="-0.5" width=${width} height=${height} href=${address("try/image", { sheet: sheet.number })} />
        <g id="outlines">
          ${instances.map(({ label, color, outlines }) => html`
            <path key=${label} data-label=${label} class=${label === chosen ? "chosen" : ""} fill="rgb(${color})" stroke="rgb(${color})"
              d=${outlines.map((points) => `M${points.join(" ")}Z`).join("")} />`)}
        </g>
        <g id="boxes">${showNames && instances.map(({ box, color }) => box && html`<path stroke="rgb(${color})" d=${box.map(line).join("")} />`)}</g>
        <g id="captions" font-size=${FONT_PIXELS / scale}>
          ${showNames && instances.map((each) => html`<${Caption} key=${each.label} ...${each} scale=${scale} />`)}
        </g>
        <g id="gestures">
          ${edits.waiting.map(sketch)}
          ${drawn && sketch(drawn.kind === "box" ? { start: drawn.points[0], end: drawn.points.at(-1) } : { stroke: drawn.points, radius })}
        </g>
      </svg>
      <div class="row zoom">
        <${Repeater} aria-pressed=${showNames} onClick=${() => setShowNames(!showNames)}>Names<//>
        <${Repeater} aria-label="Zoom out" disabled=${view.zoom === 1} onClick=${() => magnify(1 / 1.5)}>−<//>
        <${Repeater} aria-label="Zoom in" disabled=${view.zoom === MOST_ZOOM} onClick=${() => magnify(1.5)}>+<//>
      </div>
    </div>`;
}

/** The name, wrapped to about the instance's width. */
function Caption({ label, name, outlines, scale }) {
  const longest = outlines.reduce((a, b) => (a.length > b.length ? a : b));
  const [[left, right], [top, bottom]] = [0, 1].map((axis) =>
    longest.reduce(([low, high], point) => [Math.min(low, point[axis]), Math.max(high, point[axis])], [Infinity, -Infinity]));
  const letters = Math.max(SHORTEST_LINE, Math.floor(((right - left) * scale) / (0.55 * FONT_PIXELS)));
  const lines = `${label} ${name}`.match(new RegExp(`\\S.{0,${letters - 1}}(?=\\s|$)|\\S{${letters}}`, "g")).slice(0, 4);
  return html`
    <text y=${(top + bottom) / 2}>
      ${lines.map((words, index) => html`<tspan x=${(left + right) / 2} dy="${index ? 1.15 : -0.575 * (lines.length - 1)}em">${words}</tspan>`)}
    </text>`;
}
