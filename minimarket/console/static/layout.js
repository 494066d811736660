// The table and its cameras, in 3D.
import { Orbit } from "./orbit.js";

const CORNERS = [[-1, -1], [1, -1], [1, 1], [-1, 1]];
const [BLUE, RED, GREY] = ["#16609b", "#ab2a1d", "#9aa6b2"];

const placed = (pose, point) => pose.slice(0, 3).map((row) => row[0] * point[0] + row[1] * point[1] + row[2] * point[2] + row[3]);
const ring = (radius, z) => Array.from({ length: 48 }, (_, i) => [radius * Math.cos((i * Math.PI) / 24), radius * Math.sin((i * Math.PI) / 24), z]);

export class LayoutView {
  constructor(canvas) {
    this.orbit = new Orbit(canvas, (context, view) => this.rig && this.draw(context, view));
  }

  /** `faulty` names the cameras to draw in red. */
  show(rig, faulty) {
    Object.assign(this, { rig, faulty });
    const eyes = rig.cameras.map(({ pose }) => placed(pose, [0, 0, 0]));
    const top = Math.max(rig.headroom, ...eyes.map((eye) => eye[2]));
    this.reach = Math.max(rig.radius, ...eyes.map(([x, y]) => Math.hypot(x, y)));
    Object.assign(this.orbit, { centre: [0, 0, 0.35 * top], radius: 0.9 * Math.max(top, this.reach) });
    this.orbit.redraw();
  }

  draw(context, { project, density }) {
    const trace = (points, stroke, { fill, dashed } = {}) => {
      context.beginPath();
      for (const point of points) context.lineTo(...project(...point).slice(0, 2));
      if (points.length > 2) context.closePath();
      context.setLineDash(dashed ? [3 * density, 4 * density] : []);
      Object.assign(context, { strokeStyle: stroke, fillStyle: fill ?? "transparent", lineWidth: 1.3 * density, lineJoin: "round" });
      context.fill();
      context.stroke();
    };
    const { cameras, radius, headroom } = this.rig;
    trace(ring(this.reach, 0), "#dfe5ea", { fill: "#eef2f5" });
    trace(ring(radius, 0), "#7d8a97", { fill: "#cfd7de" });
    trace(ring(radius, headroom), GREY, { dashed: true });
    ring(radius, 0).forEach(([x, y], i) => i % 12 || trace([[x, y, 0], [x, y, headroom]], GREY, { dashed: true }));

    const distance = ({ pose }) => project(...placed(pose, [0, 0, 0]))[2];
    for (const { name, pose } of cameras.toSorted((a, b) => distance(b) - distance(a))) {
      const color = this.faulty.includes(name) ? RED : BLUE;
      const eye = placed(pose, [0, 0, 0]);
      const window = CORNERS.map(([x, y]) => placed(pose, [0.052 * x, 0.03 * y, 0.085]));
      trace([eye, [eye[0], eye[1], 0]], "#c6ced6");
      trace([eye, placed(pose, [0, 0, 0.9 * Math.hypot(...eye)])], `${color}38`, { dashed: true });
      window.forEach((corner, i) => trace([eye, corner, window[(i + 1) % 4]], color, { fill: `${color}26` }));
      const [column, row] = project(...eye);
      Object.assign(context, { font: `600 ${13 * density}px system-ui, sans-serif`, textAlign: "center" });
      Object.assign(context, { fillStyle: color, strokeStyle: "#f7f9fb", lineWidth: 4 * density });
      context.strokeText(name, column, row - 10 * density);
      context.fillText(name, column, row - 10 * density);
    }
  }
}
