// Accuracy against the number of labels, with its interval as a band.

import { count } from "./dom.js";

const [WIDTH, HEIGHT, LEFT, RIGHT, TOP, BOTTOM] = [420, 190, 44, 16, 10, 38];

function shape(tag, attributes, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children);
  return made;
}

export function curve(points) {
  const most = points.at(-1).labels;
  const floor = Math.min(80, 20 * Math.floor(Math.min(...points.map(({ low }) => Math.max(low, 0))) / 20));
  const x = (labels) => LEFT + ((WIDTH - LEFT - RIGHT) * labels) / most;
  const y = (value) => TOP + ((HEIGHT - TOP - BOTTOM) * (100 - value)) / (100 - floor);
  const line = (which) => points.map((point) => `${x(point.labels)},${y(point[which])}`);
  const text = (left, top, anchor, words) => shape("text", { x: left, y: top, "text-anchor": anchor }, words);
  const levels = [floor, (floor + 100) / 2, 100].flatMap((value) => [
    shape("line", { x1: LEFT, x2: WIDTH - RIGHT, y1: y(value), y2: y(value) }),
    text(LEFT - 8, y(value) + 4, "end", `${value}%`),
  ]);
  const spoken = points.map(({ labels, expected }) => `${Math.round(expected)}% right with ${labels} labels`).join(", ");
  return shape(
    "svg",
    { id: "curve", viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "img", "aria-label": spoken },
    ...levels,
    shape("polygon", { points: [...line("low"), ...line("high").reverse()].join(" ") }),
    shape("polyline", { points: line("expected").join(" ") }),
    ...points.map(({ labels, expected }) => shape("circle", { cx: x(labels), cy: y(expected), r: 3.5 })),
    ...points.map(({ labels }) => text(x(labels), HEIGHT - BOTTOM + 17, "middle", count(labels))),
    text((WIDTH + LEFT) / 2, HEIGHT - 3, "middle", "labels"),
  );
}
