// Many samples side by side. The user strikes out those that don't belong, and labels the rest.

import { act, app, go, keepPlace, save } from "./app.js";
import { $, answer, button, count, div, element, fill, key, noMore, note, plural, preview, span } from "./dom.js";
import { filter } from "./filter.js";
import { classPicker, isTyping } from "./picker.js";
import { zoom } from "./zoom.js";

const IN_A_PAGE = 24;

export const grid = { title: "Grid", open };

function largestClass() {
  const [name, size] = app.status.guesses.toSorted(([, a], [, b]) => b - a)[0] ?? [];
  return size ? { kind: "guess", name } : { kind: "labelled" };
}

async function open(main, actions, place) {
  const show = place.show ?? largestClass();
  const own = ["guess", "label"].includes(show.kind) ? { name: show.name } : undefined;
  /** The rows of each page that is done with. */
  const done = place.done ?? [];
  const typed = classPicker(own ? "Or type another class" : "Type their class, or a new one", give, drawActions);
  const [heading, tiles] = [div("heading"), div("tiles")];
  let samples = [];

  const isIn = (place) => tiles.querySelectorAll(".tile")[place].ariaPressed === "true";
  const rowsThat = (areIn) => samples.filter((_, place) => isIn(place) === areIn).map(({ row }) => row);

  async function load() {
    const found = await app.source.samples({ ...show, skip: done.flat(), count: IN_A_PAGE });
    samples = found.samples;
    keepPlace({ view: "grid", show, done });
    const question = own ? ["Are these all “", answer(own.name), "”?"] : "Which of these belong together?";
    const hint = `Click those that ${own ? "are not" : "don't"}, to strike them out. ${count(samples.length)} of ${count(found.size)} are shown.`;
    fill(heading, samples.length ? [element("h2", {}, question), note(hint)] : noMore());
    fill(tiles, samples.map(tile));
    typed.node.hidden = !samples.length;
    typed.clear();
    main.parentElement?.scrollTo(0, 0);
  }

  function tile(sample) {
    function toggle() {
      made.ariaPressed = String(made.ariaPressed === "false");
      drawActions();
    }
    // A label is replaced only where the user asks for that.
    const startsIn = sample.why !== "unreadable" && (sample.label === null || sample.label === own?.name || show.isGroup === true);
    const label = sample.label !== null && span("tag", answer(sample.label));
    const made = button({ className: "tile", title: sample.id, ariaPressed: String(startsIn), disabled: sample.why === "unreadable", onclick: toggle }, preview(sample), label);
    return div("", made, sample.picture && button({ className: "enlarge", ariaLabel: "Enlarge", tabIndex: -1, onclick: () => zoom(sample) }, "+"));
  }

  async function give({ name, isNew }) {
    const [rows, struck] = [rowsThat(true), rowsThat(false)];
    if (rows.length) await save({ do: "label", rows, name, isNew });
    done.push(samples.map(({ row }) => row));
    if (!own || !struck.length) return load();
    // Labels only where the guess was right would flatter the model, and its errors teach it most.
    return go({ view: "ask", show: { kind: "rows", rows: struck, title: "Those that you struck out" }, after: { view: "grid", show, done } });
  }

  function skip() {
    done.push(samples.map(({ row }) => row));
    return load();
  }

  function turnBack() {
    done.pop();
    return load();
  }

  function drawActions() {
    const [given, size] = [typed.chosen() ?? own, rowsThat(true).length];
    const words = given ? [`Label ${count(size)} as `, answer(given.name)] : `Label ${plural(size, "sample")}`;
    const confirm = act(() => (given ? give(given) : typed.input.focus()));
    fill(
      actions,
      button({ id: "back", disabled: !done.length, onclick: act(turnBack) }, "Back"),
      button({ id: "skip", disabled: !samples.length, onclick: act(skip) }, "Skip"),
      button({ id: "confirm", className: "primary", disabled: !samples.length, onclick: confirm }, key("Enter"), words),
    );
  }

  function onKey(event) {
    const all = [...tiles.querySelectorAll(".tile")];
    const [at, columns] = [all.indexOf(document.activeElement), getComputedStyle(tiles).gridTemplateColumns.split(" ").length];
    const step = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -columns, ArrowDown: columns }[event.key];
    if (step) all[at < 0 ? 0 : at + step]?.focus();
    else if (event.key === "Enter") $("confirm").click();
    else if (event.key === "/") $("filter").focus();
    else if (event.key === "+" && at >= 0) zoom(samples[at]);
    else return void (isTyping(event) && typed.input.focus());
    return true;
  }

  fill(main, div("bar", filter("grid", show), typed.node), heading, tiles);
  await load();
  return { onKey, onUndo: turnBack };
}
