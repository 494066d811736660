// A canvas that is turned by dragging or with the arrow keys. It draws without WebGL, which capture PCs often lack.

const KEYS = { ArrowLeft: [0.15, 0], ArrowRight: [-0.15, 0], ArrowUp: [0, -0.15], ArrowDown: [0, 0.15] };
const clamp = (value, low, high) => Math.min(high, Math.max(low, value));

export class Orbit {
  /** `draw(context, view)` is called whenever the picture must change. z is up. */
  constructor(canvas, draw, density = devicePixelRatio) {
    Object.assign(this, { canvas, draw, density, centre: [0, 0, 0], radius: 1, azimuth: -0.9, elevation: 0.4, zoom: 1 });
    const fingers = new Map();
    const spread = () => {
      const [a, b] = fingers.values();
      return Math.hypot(a.clientX - b.clientX, a.clientY - b.clientY);
    };
    canvas.onpointerdown = (event) => {
      canvas.setPointerCapture(event.pointerId);
      fingers.set(event.pointerId, event);
    };
    canvas.onlostpointercapture = (event) => fingers.delete(event.pointerId);
    canvas.onpointermove = (event) => {
      const last = fingers.get(event.pointerId);
      if (!last) return;
      const before = fingers.size > 1 && spread();
      fingers.set(event.pointerId, event);
      if (before) this.magnify(spread() / before);
      else this.turn((last.clientX - event.clientX) / 120, (event.clientY - last.clientY) / 120);
    };
    canvas.onwheel = (event) => {
      event.preventDefault();
      this.magnify(event.deltaY < 0 ? 1.1 : 1 / 1.1);
    };
    canvas.onkeydown = (event) => {
      if (KEYS[event.key]) this.turn(...KEYS[event.key]);
      else if ("+=-".includes(event.key)) this.magnify(event.key === "-" ? 1 / 1.2 : 1.2);
      else return;
      event.preventDefault();
    };
    new ResizeObserver(() => this.redraw()).observe(canvas);
  }

  turn(around, up) {
    this.azimuth += around;
    this.elevation = clamp(this.elevation + up, -1.57, 1.57);
    this.redraw();
  }

  magnify(factor) {
    this.zoom = clamp(this.zoom * factor, 0.3, 8);
    this.redraw();
  }

  redraw() {
    this.frame ??= requestAnimationFrame(() => {
      this.frame = null;
      const { canvas, density } = this;
      const [width, height] = [canvas.clientWidth, canvas.clientHeight].map((side) => Math.round(side * density));
      if (!width || !height) return;
      Object.assign(canvas, { width, height });
      this.draw(canvas.getContext("2d"), this.view(width, height));
    });
  }

  /** `project(x, y, z, out)` writes a point's column, row and distance into `out`. `scale` is pixels a metre. */
  view(width, height) {
    const [ca, sa, ce, se] = [Math.cos(this.azimuth), Math.sin(this.azimuth), Math.cos(this.elevation), Math.sin(this.elevation)];
    const [cx, cy, cz] = this.centre;
    const distance = 5 * this.radius;
    const scale = (this.zoom * 0.46 * Math.min(width, height)) / this.radius;
    const project = (x, y, z, out = []) => {
      const toward = (x - cx) * ca + (y - cy) * sa;
      out[2] = distance - toward * ce - (z - cz) * se;
      const factor = (scale * distance) / out[2];
      out[0] = width / 2 + factor * ((y - cy) * ca - (x - cx) * sa);
      out[1] = height / 2 - factor * ((z - cz) * ce - toward * se);
      return out;
    };
    return { width, height, scale, project, density: this.density };
  }
}
