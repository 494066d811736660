// A run on a live camera. The page knows which frame it shows, so Freeze keeps that one.
import { address, post, request } from "./api.js";
import { Button } from "./controls.js";
import { accept } from "./edits.js";
import { steer } from "./job.js";
import { html, Message, useLayoutEffect, useRef, useState } from "./ui.js";

const BETWEEN_FRAMES_MS = 80;

export function Live({ job }) {
  const [canvas, [frame, setFrame], freezing] = [useRef(), useState(0), useRef(false)];
  useLayoutEffect(() => {
    let [shown, open] = [0, true];
    async function showNext() {
      const response = await request(address("try/frame", { after: shown }));
      if (response.status === 204) return;
      const image = await createImageBitmap(await response.blob());
      if (!open || freezing.current) return;
      Object.assign(canvas.current, { width: image.width, height: image.height }).getContext("2d").drawImage(image, 0, 0);
      setFrame((shown = Number(response.headers.get("X-Frame"))));
    }
    (async () => {
      while (open) {
        if (!document.hidden && !freezing.current) await showNext().catch(console.warn);
        await new Promise((resolve) => setTimeout(resolve, BETWEEN_FRAMES_MS));
      }
    })();
    return () => (open = false);
  }, []);
  const freeze = async () => {
    freezing.current = true;
    try {
      accept(await post("try/freeze", { frame }));
    } finally {
      freezing.current = false;
    }
  };
  return html`
    <section id="following" class="card">
      <div class="row">
        <h2 class="grow">${frame ? "Live" : "Starting the camera…"}</h2>
        <${Button} onClick=${() => steer(job, "stop")}>Switch off<//>
        <${Button} id="freeze" class="primary" disabled=${!frame} onClick=${freeze}>Freeze and correct<//>
      </div>
      ${job.notes.map((text) => html`<${Message} tone="note" text=${text} />`)}
      <canvas id="followed" ref=${canvas} data-frame=${frame} role="img" aria-label="What the camera sees, with the items found" />
    </section>`;
}
