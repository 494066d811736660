// One item: its cloud, fused or view by view, what is wrong with it, and what can be done with it.
import { address, app, get, post, useLoaded } from "./api.js";
import { CloudView, fetchCloud } from "./cloud.js";
import { Button, Dialog, Repeater, Switch, useAction } from "./controls.js";
import { counted, html, itemLink, Message, number, useLayoutEffect, useRef, useState } from "./ui.js";

export function ItemDialog({ state, folder, view, onClose, onRemoved }) {
  const { data: item, error } = useLoaded(() => get("dataset/item", { folder }), [state.revision]);
  const { data: problems } = useLoaded(() => get("dataset/problems", { folder }), [state.revision]);
  const [[renaming, setRenaming], closed] = [useState(false), useRef(false)];
  const close = () => closed.current || ((closed.current = true), onClose());
  const remove = async () => {
    const removed = await post("dataset/remove", { folder });
    close();
    onRemoved(removed);
  };
  const captureAgain = async () => {
    await post("capture/scan", { text: item.code });
    const { number: waiting, name } = app.state.waiting;
    if (repairable) await post("capture/amend", { waiting, name, choice: "replace" });
    location.replace("#capture");
  };
  const repairable = item?.state !== "unfinished" && problems?.some(({ kind }) => ["missing", "damaged"].includes(kind));
  return html`
    <${Dialog} id="item" aria-labelledby="item-name" onClose=${close}>
      <div class="row">
        <div class="grow"><p class="overline digits">${item?.code}</p><h1 id="item-name">${item?.name ?? (error ? folder : "Loading…")}</h1></div>
        <${Button} shortcut="Esc" onClick=${close}>Close<//>
      </div>
      <${Message} tone="fault" text=${error} />
      ${renaming && item && html`<${Rename} item=${item} onDone=${() => setRenaming(false)} />`}
      ${problems?.length > 0 && html`
        <div id="problems" class="message fault row">
          <div class="grow">${problems.map(({ text }) => html`<p>${text}</p>`)}</div>
          ${repairable && html`<${Button} onClick=${() => post("dataset/repair", { folder })}>Do without those views<//>`}
        </div>`}
      ${item && html`
        <${Viewer} key=${item.stamp} item=${item} first=${view}>
          ${item.retaken.map((pose) => html`
            <${Button} onClick=${() => post("dataset/swap-pose", { folder, pose })}>Swap pose ${pose} for its earlier take<//>`)}
          <div class="row last">
            ${item.state !== "unreadable" && html`<${Button} disabled=${renaming} onClick=${() => setRenaming(true)}>Rename<//>`}
            ${item.code && item.state !== "unreadable" && html`<${Button} onClick=${captureAgain}>Capture again<//>`}
            <${Button} class="danger" onClick=${remove}>Remove<//>
          </div>
        <//>`}
    <//>`;
}

function Rename({ item, onDone }) {
  const [[name, setName], [code, setCode], [run], field] = [useState(item.name), useState(item.code ?? ""), useAction(), useRef()];
  useLayoutEffect(() => (field.current.focus(), field.current.select()), []);
  const rename = async () => {
    const { folder } = await post("dataset/rename", { folder: item.folder, name, code });
    onDone();
    if (folder !== item.folder) location.replace(itemLink(folder));
  };
  return html`
    <div id="rename" class="row">
      <label class="grow">Name
        <input ref=${field} maxlength="200" value=${name} onInput=${(event) => setName(event.target.value)} onKeyDown=${(event) => event.key === "Enter" && run(rename)} />
      </label>
      <label>Barcode <input class="digits" inputmode="numeric" maxlength="100" value=${code} onInput=${(event) => setCode(event.target.value)} /></label>
      <${Button} class="primary" onClick=${rename}>Save<//><${Button} onClick=${onDone}>Cancel<//>
    </div>`;
}

function Viewer({ item, first, children }) {
  const { folder, views, fusable } = item;
  const [kind, setKind] = useState(first === null && fusable.length ? "fused" : "view");
  const [[index, setIndex], [pose, setPose]] = [useState(views[first] ? first : 0), useState(fusable[0] ?? 1)];
  const [canvas, viewer, fitted] = [useRef(), useRef(), useRef(false)];
  const { data: shown, error } = useLoaded(async () => {
    if (!views.length) return null;
    const cloud = await fetchCloud(address("dataset/cloud", kind === "view" ? { folder, view: index } : { folder, pose }));
    return { cloud, index, view: kind === "view" && views[index] };
  }, [kind, index, pose]);
  useLayoutEffect(() => {
    (viewer.current ??= new CloudView(canvas.current)).show(shown?.cloud, !fitted.current || !shown?.view.eye);
    fitted.current ||= shown?.cloud.count > 0;
    if (shown?.view.eye) viewer.current.lookFrom(shown.view.eye);
  }, [shown]);
  useLayoutEffect(() => canvas.current.focus(), []);

  const goTo = (wanted) => setIndex((wanted + views.length) % views.length);
  const flagged = views.flatMap(({ flags }, at) => (flags.length ? [at] : []));
  const facts = [
    counted(views.length, "view"),
    fusable.length > 1 && `${fusable.length} poses`,
    flagged.length && `${number(flagged.length)} flagged`,
    item.state === "unfinished" && "unfinished",
    item.simulated && "simulated",
  ];
  const words = shown?.view ? [`View ${number(shown.index + 1)}: ${shown.view.caption}`, ...shown.view.flags] : ["Drag to turn, scroll to zoom"];
  return html`
    <div class="item-body">
      <canvas id="cloud" ref=${canvas} class="orbit" tabindex="0" role="img" aria-label="The item's cloud, in 3D" />
      <div class="stack">
        <p id="item-facts">${facts.filter(Boolean).join(", ")}</p>
        ${fusable.length > 0 && html`<${Switch} name="What to show" options=${{ fused: "Fused", view: "View by view" }} value=${kind} onChange=${setKind} />`}
        ${kind === "fused" && fusable.length > 1 && html`
          <select aria-label="Pose" value=${pose} onChange=${(event) => setPose(Number(event.target.value))}>
            ${fusable.map((each) => html`<option value=${each}>Pose ${each}</option>`)}
          </select>`}
        ${kind === "view" && views.length > 0 && html`
          <div class="row">
            <${Repeater} aria-label="Previous view" onClick=${() => goTo(index - 1)}>‹<//>
            <input type="range" min="0" max=${views.length - 1} value=${index} class="grow" aria-label="View" onInput=${(event) => goTo(event.target.valueAsNumber)} />
            <${Repeater} aria-label="Next view" onClick=${() => goTo(index + 1)}>›<//>
          </div>
          ${flagged.length > 0 && html`<${Repeater} onClick=${() => goTo(flagged.find((at) => at > index) ?? flagged[0])}>Next flagged view<//>`}`}
        <p id="cloud-facts" class="quiet" role="status">
          ${shown ? [...words, counted(shown.cloud.count, "point")].join(" · ") : !error && views.length > 0 && "Reading the views…"}
        </p>
        ${shown?.view.has_image && html`<img id="view-image" alt="The view's picture" src=${address("dataset/image", { folder, view: shown.index })} />`}
        <${Message} tone="fault" text=${error} />
        ${children}
      </div>
    </div>`;
}
