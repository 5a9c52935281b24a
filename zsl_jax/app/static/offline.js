// The offline page: its source is the JSON in the file itself, and the browser's storage.

import { showStatus } from "./app.js";
import { ask } from "./ask.js";
import { $, CANT_TELL, NONE } from "./dom.js";
import { grid } from "./grid.js";
import { progress } from "./progress.js";
import { start } from "./shell.js";
import { StoredLabels, csvFile } from "./stored.js";

const UNSTORED = "This browser won't store your labels. Download them before you close or reload the page.";

const data = JSON.parse($("data").textContent);
const stored = new StoredLabels($("data").dataset.storageKey);
const [blocks, decoded] = [document.querySelectorAll(".previews"), []];
const allRows = [...data.samples.keys()];

/** The examples' previews follow the samples'. A text that is its own preview is stored once. */
function preview(place) {
  const block = Math.floor(place / data.previewsInBlock);
  decoded[block] ??= JSON.parse(blocks[block].textContent);
  const found = decoded[block][place % data.previewsInBlock];
  if (found?.jpeg) return { picture: `data:image/jpeg;base64,${found.jpeg}` };
  return { text: found ?? (data.column === "text" ? data.samples[place]?.source : undefined) };
}

function shown(row) {
  const { id, top, percent, near, why, original } = data.samples[row];
  const example = (place) => ({ id: data.examples[place][0], label: data.classes[data.examples[place][1]] });
  const isUnseen = (label) => !data.seen[label] && data.seen.includes(true);
  return {
    row, id, why, original, ...preview(row),
    label: stored.labels.get(row) ?? null,
    guesses: top.map((label, rank) => ({ name: data.classes[label], percent: percent[rank], unseen: isUnseen(label) })),
    near: near.map((place) => ({ ...example(place), ...preview(data.samples.length + place) })),
    traits: data.traits[top.slice(0, 2)],
  };
}

const isOpen = (row) => !stored.labels.has(row) && data.samples[row].why !== "unreadable";
const guessOf = (row) => (data.samples[row].why === "rejected" ? NONE : data.classes[data.samples[row].top[0]]);

function listed({ kind, name, rows }) {
  const passes = {
    next: isOpen,
    all: () => true,
    labelled: (row) => stored.labels.has(row),
    label: (row) => stored.labels.get(row) === name,
    guess: (row) => isOpen(row) && guessOf(row) === name,
    unreadable: (row) => data.samples[row].why === kind,
  }[kind];
  return passes ? allRows.filter(passes) : rows;
}

function tally(names) {
  const sizes = new Map();
  for (const name of names) sizes.set(name, (sizes.get(name) ?? 0) + 1);
  return [...sizes];
}

const source = {
  lists: [
    { kind: "next", title: "Not labelled yet" },
    { kind: "all", title: "All samples" },
    { kind: "labelled", title: "All that are labelled" },
    ...(listed({ kind: "unreadable" }).length ? [{ kind: "unreadable", title: "Can't be read" }] : []),
  ],
  fileName: "corrections",
  command: (file) => `zsl teach RUN ${file} --out NEW`,

  status() {
    const names = new Set([...data.classes, ...stored.labels.values()]);
    return {
      name: data.name,
      total: data.samples.length,
      labelled: stored.labels.size,
      classes: [...names].filter((name) => ![NONE, CANT_TELL].includes(name)).map((name) => ({ name })),
      labels: tally(stored.labels.values()),
      guesses: tally(allRows.filter(isOpen).map(guessOf)),
      canUndo: stored.undoable() >= 0,
      problems: stored.isStored ? [] : [UNSTORED],
    };
  },

  samples(wanted) {
    const skipped = new Set(wanted.skip);
    const rows = listed(wanted).filter((row) => !skipped.has(row));
    // A grid begins with the surest guesses, which are the quickest to confirm.
    if (wanted.kind === "guess" && wanted.count > 1) rows.reverse();
    return { samples: rows.slice(0, wanted.count).map(shown), size: rows.length };
  },

  change: (wanted) => ({ change: wanted.do === "undo" ? stored.undo() : stored.add(wanted), status: source.status() }),

  table() {
    const cells = ([row, name]) => [data.samples[row].id, name, data.samples[row].source ?? data.origin];
    return csvFile([["id", "class", data.column], ...[...stored.labels].sort(([a], [b]) => a - b).map(cells)]);
  },
};

addEventListener("storage", () => {
  stored.load();
  showStatus(source.status());
});
addEventListener("beforeunload", (event) => !stored.isStored && stored.labels.size && event.preventDefault());
await start(source, { ask, grid, progress });
