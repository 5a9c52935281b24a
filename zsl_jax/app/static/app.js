// What the views share: the source of samples and labels, the user's place, and each change's fate.
//
// A source has `lists`, the filter's first choices; `command(file)`, which uses a downloaded file;
// and these, which may be asynchronous:
//   status()         counts, classes and problems
//   samples(wanted)  the first `count` samples of the list {kind, name, rows}, but for `skip`
//   change(change)   saves it, and gives {change, status}
//   table()          the labels, as a Blob of CSV

import { $, answer, button, count, element, fill, plural, span, userText } from "./dom.js";

export const app = { source: null, status: null, views: {}, view: null };

let isBusy = false;

/** One thing at a time: a key that comes before the next sample is shown must not label it. */
export const act = (work) => async (event) => {
  if (isBusy) return;
  document.body.ariaBusy = isBusy = true;
  try {
    await work(event);
  } catch (error) {
    fill($("failure"), error.message);
  } finally {
    document.body.ariaBusy = isBusy = false;
  }
};

export function storedPlace() {
  try {
    return JSON.parse(decodeURIComponent(location.hash.slice(1)));
  } catch {
    return {};
  }
}

export function keepPlace(place) {
  history.replaceState(null, "", `#${encodeURIComponent(JSON.stringify(place))}`);
}

/** A view fills the two nodes that it is given, and returns its handlers, if it has any. */
export async function go(place) {
  const name = Object.hasOwn(app.views, place.view) ? place.view : "ask";
  const [main, actions] = [element("div", { id: name }), element("div", { id: "actions" })];
  keepPlace(place);
  app.view = (await app.views[name].open(main, actions, place)) ?? {};
  fill(document.querySelector("main"), main).scrollTop = 0;
  $("actions").replaceWith(actions);
  fill($("views"), Object.entries(app.views).map(([view, { title }]) => (
    goButton({ view }, { ariaCurrent: String(view === name) }, title)
  )));
}

export function goButton(place, properties, ...children) {
  return button({ onclick: act(() => go(place)), ...properties }, ...children);
}

export async function save(wanted) {
  try {
    const { change, status } = await app.source.change(wanted);
    fill($("failure"));
    fill($("last"), wanted.do === "undo" ? "Undone: " : "Saved: ", told(change));
    showStatus(status);
    return change;
  } catch (error) {
    fill($("last"));
    throw new Error(`Not saved. ${error.message}`);
  }
}

function told(change) {
  const name = change.name !== null && answer(change.name);
  if (change.do === "describe") return ["the class ", name];
  if (change.do === "rename") return [name, " → ", userText(change.to)];
  if (change.do === "remove") return ["removing ", name];
  return [name || "no label", change.rows.length > 1 && `, for ${plural(change.rows.length, "sample")}`];
}

export function showStatus(status) {
  app.status = status;
  const { labelled, total, encoded = total, accuracy, problems } = status;
  const right = accuracy && span("", span("wide", " · "), `guesses ${range(accuracy)} right`);
  fill($("standing"), `${count(labelled)} of ${count(total)} labelled`, right);
  const reading = encoded < total && `Reading the samples: ${count(encoded)} of ${count(total)}. You can label meanwhile.`;
  showNotices([...problems, reading]);
  $("undo").disabled = !status.canUndo;
  $("download").disabled = !labelled;
}

export function showNotices(notices) {
  const texts = notices.filter(Boolean);
  // A screen reader speaks each time that these are set.
  if (texts.join("") !== $("notices").textContent) fill($("notices"), texts.map((text) => element("p", {}, text)));
}

export const range = ({ low, high }) => `${Math.round(low)}–${Math.round(high)}%`;
