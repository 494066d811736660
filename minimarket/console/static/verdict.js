// How a capture ended.
import { address } from "./api.js";
import { counted, fill, h, itemLink, key, message, number } from "./dom.js";

export function verdict(element, job, retake) {
  const { result, about } = job;
  const tone = result ? (result.flagged ? "note" : "ok") : job.state === "stopped" ? "note" : "fault";
  const headline = result
    ? `${counted(result.views, "view")}, ${result.flagged ? number(result.flagged) : "none"} flagged`
    : job.state === "stopped" ? "Stopped" : "Not captured";
  const again = result ? "Retake" : job.state === "stopped" ? "Go on" : "Try again";
  const name = result?.name ?? about.name;
  const item = name && name !== about.code ? `${name} · ${about.code}` : about.code;
  element.className = `card ${tone}`;
  fill(
    element,
    h("div", { className: "row" },
      h("div", { className: "grow" }, h("p", { className: "overline" }, item), h("h1", {}, headline)),
      result && h("a", { className: "button", href: itemLink(result.folder) }, "See it in 3D"),
      h("button", { id: "retake", className: tone === "ok" ? "" : "primary", onclick: () => retake() }, again, key("Alt+R")),
    ),
    job.state === "stopped" && h("p", {}, "The light is off, and the views so far are kept. Leave the item as it stands to go on."),
    job.error && message("fault", about.seen ? wrongCode(about) : job.error),
    about.seen && h("div", { className: "row" }, h("button", { onclick: () => retake(true) }, `Capture it as ${about.code} all the same`)),
    result && details(result, job),
    job.notes.length && h("details", { className: "notes" },
      h("summary", {}, `${counted(job.notes.length, "event")} on the way`),
      job.notes.map((note) => h("p", { className: "quiet" }, note)),
    ),
  );
}

const wrongCode = ({ code, seen }) =>
  `The item on the table bears the barcode ${seen}, and not ${code}. Nothing was filed. Scan the item again, or put the right one down.`;

function details({ folder, pose, depth_share, advice, flagged_views }, job) {
  const flagged = ({ index, caption, flags }) => {
    const src = address("dataset/picture", { folder, view: index, job: job.number });
    const picture = h("img", { className: "picture", alt: "", src });
    return h("a", { href: itemLink(folder, index) }, picture, h("strong", {}, flags.join(", ")), h("br"), caption);
  };
  const sheet = address("dataset/contact-sheet", { folder, pose, job: job.number });
  return [
    h("p", {}, `${Math.round(100 * depth_share)}% of the item has depth. Take it off the table, and scan the next one.`),
    advice.map((text) => message("note", text)),
    flagged_views.length && h("div", { className: "flagged-views" }, flagged_views.map(flagged)),
    h("img", { className: "sheet", alt: "The item as each camera saw it", src: sheet }),
  ];
}
