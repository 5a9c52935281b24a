// The live page: its source is the server of `zsl label`.

import { app, showNotices, showStatus } from "./app.js";
import { ask } from "./ask.js";
import { classes } from "./classes.js";
import { find } from "./find.js";
import { grid } from "./grid.js";
import { progress } from "./progress.js";
import { start } from "./shell.js";

const MILLISECONDS_BETWEEN_POLLS = 1000;
const GONE = "zsl label doesn't answer. Your saved labels are safe: run the same command, and open the address that it prints.";

// The name outlasts a reload. It is stored only between pages, so a duplicated tab gets its own.
const tab = sessionStorage.getItem("tab") ?? crypto.randomUUID();
sessionStorage.removeItem("tab");
let changes = 0;

async function request(path, body) {
  const headers = { tab, "content-type": "application/json" };
  const options = body && { method: "POST", body: JSON.stringify(body), keepalive: path === "leave" };
  const response = await fetch(path, { headers, ...options }).catch(() => Promise.reject(new Error(GONE)));
  if (response.ok) return response;
  const { error = response.statusText } = await response.json().catch(() => ({}));
  throw new Error(error);
}

const json = async (path, body) => (await request(path, body)).json();

const source = {
  lists: [
    { kind: "next", title: "What helps most", only: "ask" },
    { kind: "random", title: "Random checks", only: "ask" },
    { kind: "labelled", title: "All that are labelled" },
    { kind: "suspects", title: "Labels that may be wrong" },
  ],
  hasOriginals: true,
  fileName: "labels",
  command: (file) => `zsl train ${file} --out NEW`,
  get: json,
  status: () => json("status"),
  samples: (wanted) => json("samples", wanted),
  change: (change) => json("change", change).finally(() => changes++),
  table: async () => (await request("table")).blob(),
};

async function poll() {
  try {
    const [before, status] = [changes, await source.status()];
    // A change meanwhile has brought a newer one.
    if (before === changes) showStatus(status);
    app.view?.onStatus?.(app.status);
  } catch (error) {
    showNotices([error.message]);
  }
  setTimeout(poll, MILLISECONDS_BETWEEN_POLLS);
}

addEventListener("pagehide", () => {
  sessionStorage.setItem("tab", tab);
  request("leave", {}).catch(() => {});
});
await start(source, { ask, grid, find, classes, progress });
setTimeout(poll, MILLISECONDS_BETWEEN_POLLS);
