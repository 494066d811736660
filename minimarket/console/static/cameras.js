// Every camera's newest picture.
import { address } from "./api.js";
import { changes, checked, fill, h, say } from "./dom.js";

/** Point `image` at a camera's newest picture. One that is still loading is left alone, so a slow link skips some. */
export function showLive(image, job, camera, depth = false) {
  const picture = job?.pictures[camera];
  if (!picture) return image.removeAttribute("src");
  if (document.hidden) return;
  const source = address(`jobs/${job.number}/pictures/${camera}`, { depth, picture });
  if (image.complete && image.getAttribute("src") !== source) image.src = source;
}

export class CameraGrid {
  constructor(element, mostColumns, ...buttons) {
    Object.assign(this, { mostColumns, namesChanged: changes(), images: new Map() });
    const choice = (value, checked) => h("label", {}, h("input", { type: "radio", name: element.id, value, checked }), value);
    this.kind = h("fieldset", { className: "switch" }, choice("Colour", true), choice("Depth", false));
    this.kind.onchange = () => this.update(this.state);
    this.remark = h("span", { className: "quiet" });
    this.grid = h("div", { className: "cameras" });
    const heading = h("h2", { className: "grow" }, "Cameras ", this.remark);
    fill(element, h("div", { className: "row" }, heading, buttons, this.kind), this.grid);
  }

  update(state) {
    this.state = state;
    if (this.namesChanged(state.cameras)) this.build(state.cameras);
    const jobs = Object.values(state.jobs).filter((job) => job.kind !== "follow");
    const job = jobs.sort((a, b) => b.number - a.number)[0];
    const live = job && !job.ended;
    this.grid.classList.toggle("old", !live);
    say(this.remark, !live ? "off" : ["paused", "asking"].includes(job.state) ? "last pictures" : "live");
    for (const [camera, image] of this.images) showLive(image, job, camera, checked(this.kind) === "Depth");
  }

  build(names) {
    this.images = new Map(names.map((name) => [name, h("img", { alt: `Camera ${name}` })]));
    this.grid.style.setProperty("--columns", Math.max(2, Math.min(this.mostColumns, Math.ceil(Math.sqrt(names.length)))));
    fill(this.grid, [...this.images].map(([name, image]) => h("figure", {}, image, h("figcaption", {}, name))));
  }
}
