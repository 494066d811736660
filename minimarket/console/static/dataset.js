// The Dataset page. All items are searched here in the browser, and only those in sight are drawn.
import { address, attempt, getNewest, post, state } from "./api.js";
import { $, changes, counted, fill, h, itemLink, number, say, tag } from "./dom.js";
import { closeItem, openItem } from "./item.js";

const PAGE = 48;
const STATES = {
  complete: ["ok", "Complete"],
  flagged: ["note", "Flagged"],
  unfinished: ["note", "Unfinished"],
  unreadable: ["fault", "Unreadable"],
};
const plain = (text) => text.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase();
const revisionChanged = changes();
let listing = null;
let matches = [];

export function enter(folder, view) {
  if (folder) return openItem(folder, view ? Number(view) : null, remove);
  if (!closeItem()) revisionChanged(null);
}

export function leave() {
  closeItem();
  revisionChanged(null);
}

export function update(state) {
  if (revisionChanged(state.revision)) attempt($("dataset-error"), load);
}

export function keydown(event) {
  const typed = /^\S$/.test(event.key) && !event.ctrlKey && !event.metaKey && !event.altKey;
  if (typed && !$("item").open && !event.target.closest("select")) $("search").focus();
}

async function load() {
  listing = await getNewest("dataset");
  const order = new Intl.Collator([], { numeric: true });
  listing.items.sort((a, b) => order.compare(a.name, b.name));
  for (const item of [...listing.items, ...listing.removed]) item.words = plain(`${item.name} ${item.key}`);
  search(Math.max(PAGE, $("items").childElementCount));
}

function search(atFirst = PAGE) {
  if (!listing) return;
  const [words, filter] = [plain($("search").value).split(/\s+/), $("filter").value];
  const all = filter === "removed" ? listing.removed : listing.items;
  matches = all.filter((item) => [item.state, "", "removed"].includes(filter) && words.every((word) => item.words.includes(word)));
  const items = matches.length === all.length ? counted(all.length, "item") : `${number(matches.length)} of ${counted(all.length, "item")}`;
  say($("count"), filter === "removed" ? items : `${items}, ${counted(matches.reduce((sum, { views }) => sum + views, 0), "view")}`);
  const nothing = all.length || filter ? "No item matches." : "The dataset has no items yet. Record one on the Capture page.";
  say($("no-items"), !matches.length && nothing);
  fill($("items"));
  showMore(atFirst);
}

function showMore(count = PAGE) {
  const drawn = $("items").childElementCount;
  $("items").append(...matches.slice(drawn, drawn + count).map($("filter").value === "removed" ? removedCard : card));
  $("more").hidden = drawn + count >= matches.length;
}

function card({ folder, name, code, views, state: itemState, simulated }) {
  const src = address("dataset/thumbnail", { folder, revision: state.revision });
  const remarks = [code ?? "No barcode", simulated && !state.simulated && "simulated"];
  return h("a", { className: "item", href: itemLink(folder), title: name },
    h("img", { className: "picture", loading: "lazy", alt: "", src }),
    h("div", {},
      h("strong", {}, name),
      h("span", { className: "quiet clip" }, remarks.filter(Boolean).join(" · ")),
      h("span", { className: "row" }, h("span", { className: "quiet" }, counted(views, "view")), tag(...STATES[itemState])),
    ),
  );
}

function removedCard(removed) {
  return h("div", { className: "item" },
    h("div", {},
      h("strong", {}, removed.name),
      h("span", { className: "quiet clip" }, removed.key),
      h("span", { className: "quiet" }, counted(removed.views, "view")),
      h("button", { onclick: () => restore(removed) }, "Restore"),
    ),
  );
}

async function remove(folder) {
  const removed = await post("dataset/remove", { folder });
  location.hash = "#dataset";
  $("removal").firstChild.textContent = `Removed ${removed.name}. It is kept under Removed.`;
  $("removal").hidden = false;
  $("undo-removal").onclick = () => restore(removed);
}

async function restore({ ticket }) {
  if (await attempt($("dataset-error"), () => post("dataset/restore", { ticket }))) $("removal").hidden = true;
}

$("search").oninput = $("filter").onchange = () => search();
$("search").onkeydown = (event) => {
  if (event.key !== "Enter" || matches.length !== 1) return;
  event.preventDefault();
  $("items").firstChild.click();
};
$("more").onclick = () => showMore();
new IntersectionObserver(([{ isIntersecting }]) => isIntersecting && showMore(), { rootMargin: "300px" }).observe($("more"));
