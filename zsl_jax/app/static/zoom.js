// A photograph over the whole window. A click magnifies the spot, and another shows it all again.

import { $ } from "./dom.js";

const frame = $("zoom").querySelector("div");
const image = frame.querySelector("img");
const LEAST_ZOOM = 2.5;

export function zoom({ original, picture }) {
  if (!picture) return;
  // The offline page may be open where the original isn't.
  image.onerror = () => Object.assign(image, { onerror: null, src: picture });
  image.src = original ?? picture;
  frame.className = image.style.width = "";
  $("zoom").showModal();
}

function magnify(x, y) {
  const fitted = Math.min(frame.clientWidth, (frame.clientHeight * image.naturalWidth) / image.naturalHeight);
  const isZoomed = frame.classList.toggle("zoomed");
  image.style.width = isZoomed ? `${Math.max(image.naturalWidth, LEAST_ZOOM * fitted)}px` : "";
  const factor = image.clientWidth / fitted;
  frame.scrollTo(
    (frame.scrollWidth - frame.clientWidth) / 2 + factor * (x - frame.clientWidth / 2),
    (frame.scrollHeight - frame.clientHeight) / 2 + factor * (y - frame.clientHeight / 2),
  );
}

image.onclick = (event) => magnify(event.clientX, event.clientY);
$("zoom").addEventListener("keydown", ({ key }) => key === "+" && magnify(frame.clientWidth / 2, frame.clientHeight / 2));
