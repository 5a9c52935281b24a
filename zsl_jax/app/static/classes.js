// Adding, describing, renaming, merging and removing classes.

import { act, app, save } from "./app.js";
import { $, NONE, button, div, element, fill, note, plural, section, span, userText } from "./dom.js";
import { byName } from "./picker.js";

export const classes = { title: "Classes", open };

function form(properties, work, ...children) {
  function onsubmit(event) {
    event.preventDefault();
    act(work)();
  }
  return element("form", { ...properties, onsubmit }, ...children);
}

const nameBox = (properties) => element("input", { dir: "auto", maxLength: 200, required: true, autocomplete: "off", ...properties });
const field = (words, control) => element("label", {}, words, control);

function open(main) {
  const list = div("list");
  const added = nameBox({ id: "added", placeholder: "A new class", ariaLabel: "A new class" });

  async function change(wanted) {
    const saved = await save(wanted);
    draw();
    return saved;
  }

  async function add() {
    await change({ do: "describe", name: added.value, isNew: true });
    added.value = "";
  }

  function draw(edited) {
    const [labels, all] = [new Map(app.status.labels), [...app.status.classes].sort(byName)];
    const row = ({ name, phrases }) => button(
      { className: "class", onclick: () => draw(name) },
      div("", userText(name), phrases.length > 0 && note(userText(phrases.join(" · ")))),
      span("share quiet", plural(labels.get(name) ?? 0, "label")),
    );
    fill(list, all.length ? all.map((one) => (one.name === edited ? editor(one, all) : row(one))) : note("There are no classes yet."));
    $("renamed")?.focus();
  }

  function editor({ name, phrases }, all) {
    const renamed = nameBox({ id: "renamed", value: name });
    const described = element("textarea", { id: "phrases", dir: "auto", rows: 3, value: phrases.join("\n") });
    const others = [...all.map((one) => one.name).filter((other) => other !== name), NONE];
    const into = element("select", { id: "into" }, new Option("Keep it apart", ""), others.map((other) => new Option(other, other)));
    async function keep() {
      const to = into.value || renamed.value;
      if (described.value !== phrases.join("\n")) await save({ do: "describe", name, phrases: described.value.split("\n") });
      if (to.trim() !== name) await save({ do: "rename", name, to });
      draw();
    }
    return form(
      { className: "editor" },
      keep,
      field("Name", renamed),
      field("What it means, in plain words, one phrase on each line. Guesses then go by these, and not by the name.", described),
      field("Merge it into", into),
      div(
        "bar",
        button({ id: "keep", type: "submit", className: "primary" }, "Save"),
        button({ onclick: () => draw() }, "Cancel"),
        button({ id: "remove", className: "share", onclick: act(() => change({ do: "remove", name })) }, "Remove, with its labels"),
      ),
    );
  }

  const adding = form({ className: "bar" }, add, added, button({ type: "submit" }, "Add"));
  fill(main, section("Classes", note("Click a class to describe, rename, merge or remove it. Undo takes any of that back."), adding, list));
  draw();
}
