// How a capture ended.
import { address, post } from "./api.js";
import { Button, useAction } from "./controls.js";
import { useKeys } from "./keys.js";
import { counted, html, itemLink, Message, number } from "./ui.js";

export function Verdict({ job, verdict }) {
  const { result, about, notes } = job;
  const [run] = useAction();
  const again = (trust_code = false) => post("capture/again", { job: job.number, trust_code });
  useKeys((event) => {
    if (!event.altKey || event.code !== "KeyR") return;
    event.preventDefault();
    run(again);
  });
  const [tone, headline, words] = result
    ? [result.flagged ? "note" : "ok", `${counted(result.views, "view")}, ${result.flagged ? number(result.flagged) : "none"} flagged`, "Retake"]
    : job.state === "stopped" ? ["note", `Stopped after ${counted(verdict.kept, "view")}`, "Go on"] : ["fault", "Not captured", "Try again"];
  const item = [verdict.name !== about.code && verdict.name, about.code, about.pose > 1 && `pose ${about.pose}`];
  return html`
    <section id="verdict" class="card ${tone}" role="status">
      <div class="row">
        <div class="grow"><p class="overline">${item.filter(Boolean).join(" · ")}</p><h1>${headline}</h1></div>
        ${result && html`<a class="button" href=${itemLink(verdict.folder)}>See it in 3D</a>`}
        <${Button} id="retake" class=${tone === "ok" ? "" : "primary"} shortcut="Alt+R" onClick=${() => again()}>${words}<//>
      </div>
      ${job.state === "stopped" && html`
        <p>The views so far are kept${about.overwrite && ", and the old ones are still in use"}. Leave the item as it stands to go on.</p>`}
      <${Message} tone="fault" text=${about.seen ? wrongCode(about) : job.error} />
      ${about.seen && html`<div class="row"><${Button} onClick=${() => again(true)}>Capture it as ${about.code} all the same<//></div>`}
      ${result && html`<${Details} job=${job} folder=${verdict.folder} />`}
      ${notes.length > 0 && html`
        <details class="notes">
          <summary>${counted(notes.length, "event")} on the way</summary>
          ${notes.map((note) => html`<p class="quiet">${note}</p>`)}
        </details>`}
    </section>`;
}

const wrongCode = ({ code, seen }) =>
  `The item on the table bears the barcode ${seen}, and not ${code}. Nothing was filed. Scan the item again, or put the right one down.`;

function Details({ job, folder }) {
  const { depth_share, flagged, advice, flagged_views } = job.result;
  return html`
    <p>${Math.floor(100 * depth_share)}% of the item has depth. Take it off the table, and scan the next one.</p>
    ${advice.map((text) => html`<${Message} tone=${flagged ? "note" : "plain"} text=${text} />`)}
    <div class="flagged-views">
      ${flagged_views.map(({ index, caption, flags }) => html`
        <a href=${itemLink(folder, index)}>
          <img class="picture" alt="" src=${address("dataset/image", { folder, view: index, job: job.number })} />
          <strong>${flags.join(", ")}</strong><br />${caption}
        </a>`)}
    </div>
    <img class="contact-sheet" alt="The item as each camera saw it" src=${address("dataset/contact-sheet", { folder, pose: job.about.pose, job: job.number })} />`;
}
