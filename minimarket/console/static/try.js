// The Try it page: choose what to look at. `sheet.js` corrects it.
import { attempt, get, post, state } from "./api.js";
import { showLive } from "./cameras.js";
import { $, changes, counted, fill, h, say } from "./dom.js";
import { sheet, showSheet } from "./sheet.js";

export { keydown } from "./sheet.js";

const followChanged = changes();
const LOSE_EDITS = "Your corrections are not saved. Leave them?";

export function enter() {
  followChanged(null);
  attempt($("try-error"), showChoices);
}

export function update({ running, jobs: { follow } }) {
  const following = running === "follow";
  $("following").hidden = !following;
  $("sheet").hidden = following || !sheet;
  $("no-sheet").hidden = following || Boolean(sheet);
  if (following) {
    say($("following-state"), follow.pictures.camera ? "Live" : "Starting the camera…");
    $("followed").hidden = !follow.pictures.camera;
    showLive($("followed"), follow, "camera");
  }
  if (!followChanged([follow?.number, following]) || following) return;
  if (follow?.error) say($("try-error"), follow.error);
  const before = sheet;
  get("try/sheet").then((fresh) => sheet === before && show(fresh), console.warn);
}

function show(fresh) {
  showSheet(fresh);
  update(state);
}

/** Fill a list, and keep what was chosen in it. */
function offer(select, ...options) {
  const chosen = select.selectedOptions[0];
  fill(select, options);
  if ([...select.options].some(({ value }) => value === chosen?.value)) select.value = chosen.value;
}

async function showChoices() {
  const { runs, scenes, cameras, places } = await get("try");
  const run = ([name, { model, items, finished }]) =>
    new Option(`${name} (${model}, ${counted(items, "item")}${finished ? "" : ", still training"})`, name);
  const group = (label, options) => options.length && h("optgroup", { label }, options);
  offer($("run"), Object.entries(runs).map(run), new Option("None: start from the scene's own labels", ""));
  offer(
    $("source"),
    group("Scenes", scenes.map((name) => new Option(name, name))),
    group("Live", Object.entries(cameras).map(([source, name]) => new Option(name, source))),
  );
  const hints = [
    !Object.keys(runs).length && `No run was found under ${places.runs.join(", ")}. Train one, or start the console with --runs.`,
    !scenes.length && `No scene was found under ${places.scenes.join(", ")}. Use a camera, or start the console with --scenes.`,
  ];
  say($("try-hint"), hints.filter(Boolean).join("\n"));
}

$("choose").onsubmit = async (event) => {
  event.preventDefault();
  if (sheet?.unsaved && !confirm(LOSE_EDITS)) return;
  const [run, source] = [$("run").value, $("source").value];
  const live = $("source").selectedOptions[0].parentElement.label === "Live";
  Object.assign($("find"), { disabled: true, textContent: "Looking…" });
  await attempt($("try-error"), async () => {
    if (live) await post("try/follow", { run, camera: source });
    else show(await post("try/open", { run, scene: source }));
  });
  Object.assign($("find"), { disabled: false, textContent: "Find items" });
};

$("freeze").onclick = () => attempt($("try-error"), () => post(`jobs/${state.jobs.follow.number}/stop`));

$("save").onsubmit = (event) => {
  event.preventDefault();
  attempt($("try-error"), async () => {
    const saved = await post("try/save", { sheet: sheet.number, name: $("scene-name").value });
    show(saved);
    say($("saved"), `Saved as ${saved.saved}`);
    await showChoices();
  });
};
