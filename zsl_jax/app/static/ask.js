// One sample at a time.

import { act, app, go, goButton, keepPlace, save } from "./app.js";
import { $, CANT_TELL, NONE, answer, button, div, element, fill, key, noMore, note, percent, preview, section, span, table, userText } from "./dom.js";
import { filter } from "./filter.js";
import { classPicker, isTyping } from "./picker.js";
import { zoom } from "./zoom.js";

const WHY = {
  typical: "Asked because many samples are like it.",
  doubtful: "Asked because guesses for samples like it are the least sure.",
  random: "A random check. These measure how good the guesses are.",
  suspect: "Your other labels speak against this one.",
  rejected: "It is like none of the classes.",
  unreadable: "It can't be read, so it takes no label.",
};

export const ask = { title: "Label", open };

async function open(main, actions, place) {
  const show = place.show ?? { kind: "next" };
  /** The samples that were shown, as {row, why}. A position past the last is the list's end. */
  const trail = place.at ? [place.at] : [];
  const typed = classPicker("Type a class, or a new one", give, drawActions);
  const body = div("question");
  let [position, sample] = [0, undefined];

  async function moveTo(wanted) {
    const known = trail[wanted];
    const list = known ? { kind: "rows", rows: [known.row] } : { ...show, skip: trail.map(({ row }) => row) };
    const { samples, why } = await app.source.samples({ ...list, count: 1 });
    if (!samples.length && place.after && trail.length) return go(place.after);
    [position, sample] = [Math.min(wanted, trail.length), samples[0]];
    if (sample && !known) trail.push({ row: sample.row, why: why ?? sample.why });
    keepPlace({ ...place, at: trail[position] });
    fill(body, sample ? question() : noMore(trail.length > 0 && goButton({ view: "ask", show }, { className: "link" }, "Look again")));
    typed.clear();
    main.parentElement?.scrollTo(0, 0);
  }

  async function give({ name, isNew }) {
    await save({ do: "label", rows: [sample.row], name, isNew });
    await moveTo(name === null ? position : position + 1);
  }

  /** What Confirm gives: a typed class, or else the label that is there, or else the first guess. */
  function toConfirm() {
    if (!sample || why() === "unreadable") return undefined;
    const own = sample.label !== null ? { name: sample.label, isKept: why() !== "suspect" } : undefined;
    return typed.chosen() ?? own ?? (why() === "rejected" ? { name: NONE } : sample.guesses[0]);
  }

  const why = () => trail[position]?.why;

  function choice(name, shortcut, properties, ...children) {
    const pressed = { ariaPressed: String(name === sample.label), onclick: act(() => give({ name })) };
    // "2" begins the name of a class such as "2nd hand", if there is one.
    const isFree = !app.status.classes.some((one) => one.name.startsWith(shortcut));
    return button({ ...pressed, ...properties, value: isFree ? shortcut : "" }, isFree && key(shortcut), ...children);
  }

  function guess({ name, percent: share, unseen }, rank) {
    const tag = unseen && span("tag", "no examples");
    const made = choice(name, String(rank + 1), { className: "guess" }, userText(name), tag, span("share", percent(share)));
    made.style.setProperty("--share", `${share}%`);
    return made;
  }

  function question() {
    const content = sample.picture
      ? button({ className: "picture", title: "Enlarge (+)", onclick: () => zoom(sample) }, preview(largest()))
      : preview(sample);
    const like = { kind: "like", rows: [sample.row], title: `Like sample ${sample.id}` };
    const id = span("", /^\d+$/.test(sample.id) && "Sample ", userText(sample.id));
    const caption = note(id, app.views.find && goButton({ view: "grid", show: like }, { className: "link" }, "More like this"));
    const decision = why() !== "unreadable" && section(
      "Which class is it?",
      !sample.guesses.length && note("Type a name for it. Guesses begin once there are two classes."),
      sample.guesses.map(guess),
      typed.node,
      div("others", choice(NONE, "0", { id: "none" }, "None of these"), choice(CANT_TELL, "?", { id: "unsure" }, "Can't tell")),
      sample.label !== null && element("p", { id: "verdict" }, "Your answer: ", answer(sample.label)),
    );
    const shown = element("section", { id: "sample" }, element("p", { id: "why", className: why() ?? "" }, WHY[why()]), content, caption);
    return [shown, decision, neighbours(sample), traits(sample)];
  }

  const largest = () => ({ ...sample, picture: app.source.hasOriginals ? sample.original : sample.picture });

  function drawActions() {
    const given = toConfirm();
    const step = (id, isOn, work, ...words) => button({ id, className: "repeats", disabled: !isOn, onclick: act(work) }, ...words);
    // Checks that are passed over would leave only the easy ones to measure the guesses by.
    const canSkip = sample && (why() !== "random" || sample.label !== null);
    const confirm = () => (given.isKept ? moveTo(position + 1) : give(given));
    fill(
      actions,
      step("back", position > 0, () => moveTo(position - 1), key("←"), "Back"),
      step("skip", canSkip, () => moveTo(position + 1), key("→"), "Skip"),
      step("clear", sample && sample.label !== null, () => give({ name: null }), key("Del"), "Clear"),
      button({ id: "confirm", className: "primary", disabled: !given, onclick: act(confirm) }, key("Enter"), "Confirm", given && [" ", answer(given.name)]),
    );
  }

  function onKey(event) {
    const id = { Enter: "confirm", ArrowLeft: "back", ArrowUp: "back", ArrowRight: "skip", ArrowDown: "skip", Delete: "clear", Backspace: "clear" }[event.key];
    const target = $(id) ?? [...body.querySelectorAll("button")].find(({ value }) => value === event.key);
    if (target) target.click();
    else if (event.key === "/") $("filter").focus();
    else if (event.key === "+" && sample?.picture) zoom(sample);
    else return void (isTyping(event) && typed.input.focus());
    return true;
  }

  function onUndo({ rows }) {
    if (rows.length !== 1) return go(place.after ? { ...place.after, done: [] } : { ...place, at: trail[position] });
    if (!trail.some(({ row }) => row === rows[0])) trail.splice(position, 0, { row: rows[0] });
    return moveTo(trail.findLastIndex(({ row }) => row === rows[0]));
  }

  /** Guesses never change under the user's finger, but a sample that has none gets its first. */
  function onStatus({ hasModel }) {
    const isWaiting = !sample || (hasModel && !sample.guesses.length);
    if (isWaiting && !document.activeElement.matches("input") && !typed.input.value) act(() => moveTo(position))();
  }

  fill(main, filter("ask", show), body);
  await moveTo(0);
  return { onKey, onUndo, onStatus };
}

function neighbours({ near }) {
  const card = (one) => element("figure", { title: one.id }, preview(one), element("figcaption", {}, answer(one.label)));
  return near.length > 0 && section("Similar samples that have a label", div("cards", near.map(card)));
}

function traits({ traits: rows = [], guesses }) {
  const cells = ([name, ...values]) => [userText(name), ...[0, 1].map((side) => span(side === values[2] ? "higher" : "", values[side]))];
  const header = ["", ...guesses.slice(0, 2).map(({ name }) => userText(name))];
  return rows.length > 0 && section("What separates the first two", table(header, rows.map(cells)));
}
