// A coloured cloud in 3D.
import { request } from "./api.js";
import { Orbit } from "./orbit.js";

/** The console sends N×3 float32 metres, then N×4 bytes of colour. */
export async function fetchCloud(url) {
  const bytes = await (await request(url)).arrayBuffer();
  const count = bytes.byteLength / 16;
  return { count, points: new Float32Array(bytes, 0, 3 * count), colors: new Uint32Array(bytes, 12 * count, count) };
}

export class CloudView {
  constructor(canvas) {
    this.orbit = new Orbit(canvas, (context, view) => this.cloud && this.draw(context, view), 1);
  }

  /** Without `refit` the view stays, so that one cloud can be compared with the last. */
  show(cloud, refit) {
    this.cloud = cloud;
    if (cloud?.count) {
      const { centre, radius } = bounds(cloud);
      if (refit) Object.assign(this.orbit, { centre, radius, zoom: 1 });
      this.spacing = (3 * radius) / Math.sqrt(cloud.count);
    }
    this.orbit.redraw();
  }

  /** Look from this place in the cloud's frame. */
  lookFrom(eye) {
    const [x, y, z] = eye.map((value, axis) => value - this.orbit.centre[axis]);
    Object.assign(this.orbit, { azimuth: Math.atan2(y, x), elevation: Math.atan2(z, Math.hypot(x, y)) });
  }

  draw(context, { width, height, scale, project }) {
    const { count, points, colors } = this.cloud;
    const image = context.createImageData(width, height);
    const pixels = new Uint32Array(image.data.buffer);
    const nearest = new Float32Array(width * height).fill(Infinity);
    const side = Math.min(9, Math.max(2, Math.ceil(this.spacing * scale)));
    const seen = new Float64Array(3);
    for (let i = 0; i < count; i++) {
      project(points[3 * i], points[3 * i + 1], points[3 * i + 2], seen);
      const left = Math.round(seen[0] - side / 2);
      const top = Math.round(seen[1] - side / 2);
      if (!(seen[2] > 0 && left >= 0 && top >= 0 && left + side <= width && top + side <= height)) continue;
      for (let row = top; row < top + side; row++) {
        for (let at = row * width + left, end = at + side; at < end; at++) {
          if (seen[2] >= nearest[at]) continue;
          nearest[at] = seen[2];
          pixels[at] = colors[i];
        }
      }
    }
    context.putImageData(image, 0, 0);
  }
}

/** Of all but stray points. */
function bounds({ count, points }) {
  const stride = Math.ceil(count / 2000);
  const ranges = [0, 1, 2].map((axis) => {
    const values = Float32Array.from({ length: Math.ceil(count / stride) }, (_, i) => points[3 * i * stride + axis]).sort();
    const stray = Math.floor(values.length / 200);
    return [values[stray], values[values.length - 1 - stray]];
  });
  const radius = Math.hypot(...ranges.map(([low, high]) => high - low)) / 2;
  return { centre: ranges.map(([low, high]) => (low + high) / 2), radius: Math.max(radius, 0.005) };
}
