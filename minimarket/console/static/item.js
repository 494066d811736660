// One item, as a cloud: fused, or view by view.
import { address, attempt, get, post } from "./api.js";
import { CloudView, fetchCloud } from "./cloud.js";
import { $, checked, counted, fill, number, say } from "./dom.js";

const viewer = new CloudView($("cloud"));
let item = null;
let opened = 0;
let fitted = false;
let loading = false;
let shown = null;

export async function openItem(folder, view, remove) {
  const turn = ++opened;
  item = null;
  viewer.show(null);
  say($("item-name"), "Loading…");
  for (const id of ["item-code", "item-facts", "cloud-facts", "item-error"]) say($(id), "");
  for (const id of ["view-controls", "view-picture", "cloud-kind", "pose", "capture-again"]) $(id).hidden = true;
  $("remove").onclick = () => attempt($("item-error"), () => remove(folder));
  if (!$("item").open) $("item").showModal();
  let found;
  await attempt($("item-error"), async () => (found = await get("dataset/item", { folder })));
  if (turn !== opened) return;
  say($("item-name"), found?.name ?? folder);
  if (!found) return;
  [item, fitted, shown] = [found, false, null];
  const flagged = item.views.filter(({ flags }) => flags.length).length;
  const facts = [counted(item.views.length, "view"), item.fusable.length > 1 && `${item.fusable.length} poses`, flagged && `${number(flagged)} flagged`];
  say($("item-code"), item.code);
  say($("item-facts"), [...facts, !item.complete && "unfinished", item.simulated && "simulated"].filter(Boolean).join(", "));
  $("capture-again").hidden = !item.code;
  $("next-flagged").hidden = !flagged;
  $("cloud-kind").hidden = !item.views.length;
  fill($("pose"), item.fusable.map((pose) => new Option(`Pose ${pose}`, pose)));
  Object.assign($("view"), { max: item.views.length - 1, value: view ?? 0 });
  $("cloud-kind").querySelector(`[value=${view === null && item.fusable.length ? "fused" : "view"}]`).checked = true;
  if (item.views.length) showCloud();
}

/** Says whether an item was on show. */
export function closeItem() {
  const wasShown = opened > 0 && item !== undefined;
  item = undefined;
  opened += wasShown;
  $("item").close();
  return wasShown;
}

/** One request at a time: while the slider is dragged, the views in between are skipped. */
async function showCloud() {
  if (loading || !item) return;
  const [wanted, index] = [item, checked($("cloud-kind")) === "view" ? $("view").valueAsNumber : `pose ${$("pose").value}`];
  if (shown === index) return;
  const { folder } = wanted;
  const view = wanted.views[index];
  $("view-controls").hidden = !view;
  $("pose").hidden = Boolean(view) || wanted.fusable.length < 2;
  if (!view) say($("cloud-facts"), "Fusing the views…");
  loading = true;
  let cloud = null;
  await attempt($("item-error"), async () => {
    cloud = await fetchCloud(address("dataset/cloud", view ? { folder, view: index } : { folder, pose: $("pose").value || 1 }));
  });
  loading = false;
  if (wanted === item) {
    shown = index;
    viewer.show(cloud, !fitted || !view?.eye);
    fitted ||= cloud?.count > 0;
    if (view?.eye) viewer.lookFrom(view.eye);
    const words = view ? [`View ${number(index + 1)}: ${view.caption}`, ...view.flags] : ["Drag to turn, scroll to zoom"];
    say($("cloud-facts"), cloud && [...words, counted(cloud.count, "point")].join(" · "));
    $("view-picture").hidden = !view?.pictured;
    if (view?.pictured) $("view-picture").src = address("dataset/picture", { folder, view: index });
  }
  showCloud();
}

function goTo(index) {
  $("view").value = (index + item.views.length) % item.views.length;
  showCloud();
}

$("cloud-kind").onchange = $("pose").onchange = $("view").oninput = showCloud;
$("previous-view").onclick = () => goTo($("view").valueAsNumber - 1);
$("next-view").onclick = () => goTo($("view").valueAsNumber + 1);
$("next-flagged").onclick = () => {
  const flagged = item.views.flatMap(({ flags }, index) => (flags.length ? [index] : []));
  goTo(flagged.find((index) => index > $("view").valueAsNumber) ?? flagged[0]);
};
$("close-item").onclick = () => $("item").close();
$("item").onclose = () => {
  if (!$("item").open && location.hash.startsWith("#dataset/")) location.hash = "#dataset";
};
$("capture-again").onclick = async () => {
  if (await attempt($("item-error"), () => post("capture/scan", { text: item.code, scanner: false }))) location.hash = "#capture";
};
