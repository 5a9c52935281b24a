// Looking for what the list of classes lacks, and for labels that may be wrong.

import { act, app, go, goButton } from "./app.js";
import { button, div, element, fill, note, plural, preview, section } from "./dom.js";

const SHOWN_OF_A_GROUP = 4;

export const find = { title: "Find", open };

async function open(main) {
  const [groups, { suspects }] = [div("groups", note("Looking…")), await app.source.get("progress")];
  app.source.get("groups").then(
    (found) => fill(groups, found.length ? found.map(group) : note("There are none.")),
    (error) => fill(groups, note(error.message)),
  );
  fill(
    main,
    section("Search", search()),
    section(
      "Labels that may be wrong",
      note(suspects ? "Each was guessed from your other labels, and came out differently." : "Your other labels speak against none."),
      suspects > 0 && goButton({ view: "ask", show: { kind: "suspects" } }, { id: "suspects" }, `Look at ${plural(suspects, "label")}`),
    ),
    section("Groups that fit no class well", note("A group may be a class that your list lacks. Open it to name it."), groups),
  );
}

function search() {
  const words = element("input", { id: "words", type: "search", dir: "auto", maxLength: 200, required: true, placeholder: "Words, or what it is about", ariaLabel: "Search" });
  function onsubmit(event) {
    event.preventDefault();
    act(() => go({ view: "grid", show: { kind: "words", name: words.value, title: `Search: ${words.value}` } }))();
  }
  return element("form", { className: "bar", onsubmit }, words, button({ type: "submit" }, "Search"));
}

function group(samples) {
  const show = { kind: "rows", rows: samples.map(({ row }) => row), title: "A group of like samples", isGroup: true };
  return goButton({ view: "grid", show }, { className: "group" }, samples.slice(0, SHOWN_OF_A_GROUP).map(preview));
}
