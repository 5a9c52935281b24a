// A box that narrows a list as one types: for a class's name, and for the filter.

import { act, app } from "./app.js";
import { NONE, count, div, element, fill, span, userText } from "./dom.js";

const [FITTING, MOST_SHOWN] = [5, 300];

export const nameKey = (name) => name.normalize("NFKC").toLowerCase().trim().replace(/\s+/g, " ");

/** `options(typed)` gives objects with a `name`, and perhaps a `tag`. */
export function picker({ id, label, options, onPick, onChange = () => {} }) {
  const list = element("div", { id: `${id}-options`, className: "options", role: "listbox", tabIndex: -1 });
  const input = element("input", {
    id, placeholder: label, ariaLabel: label, role: "combobox", dir: "auto", maxLength: 200,
    autocomplete: "off", autocapitalize: "off", spellcheck: false,
  });
  input.setAttribute("aria-controls", list.id);
  let found = [];
  let choice = -1;

  function search() {
    found = options(input.value.trim().replace(/\s+/g, " "));
    // With nothing typed, Enter must not give whichever comes first.
    highlight(input.value.trim() ? 0 : -1);
  }

  function highlight(wanted) {
    choice = wanted;
    const rows = found.slice(0, MOST_SHOWN).map((option, place) => element(
      "div",
      { id: `${id}-${place}`, role: "option", ariaSelected: String(place === choice), onclick: act(() => pick(option)) },
      userText(option.name),
      option.tag && span("tag", option.tag),
    ));
    const more = found.length > MOST_SHOWN ? "Type to narrow them." : "Scroll, or type to narrow them.";
    fill(list, rows, found.length > FITTING && div("more", `${count(found.length)} choices. ${more}`));
    input.setAttribute("aria-activedescendant", rows[choice]?.id ?? "");
    rows[choice]?.scrollIntoView({ block: "nearest" });
    onChange();
  }

  async function pick(option) {
    await onPick(option);
    clear();
  }

  function clear() {
    input.value = "";
    input.blur();
    highlight(-1);
  }

  input.oninput = input.onfocus = () => {
    search();
    list.scrollIntoView({ block: "nearest" }); // on a phone it opens below the window's edge
  };
  input.onblur = () => input.value.trim() || highlight(-1);
  input.onkeydown = (event) => {
    const size = Math.min(found.length, MOST_SHOWN);
    const handle = !event.isComposing && {
      ArrowDown: () => highlight((choice + 1) % size),
      ArrowUp: () => highlight((choice > 0 ? choice : size) - 1),
      Enter: act(() => found[choice] && !event.repeat && pick(found[choice])),
      Escape: clear,
    }[event.key];
    if (!handle) return;
    event.preventDefault();
    handle();
  };
  return { node: div("picker", input, list), input, clear, chosen: () => found[choice] };
}

/** The options that have all the typed words, the closest first. */
export function matching(options, typed) {
  const wanted = nameKey(typed);
  const closeness = ({ name }) => (name === typed) + (nameKey(name) === wanted) + nameKey(name).startsWith(wanted);
  return options
    .filter(({ name }) => wanted.split(" ").every((word) => nameKey(name).includes(word)))
    .sort((a, b) => closeness(b) - closeness(a));
}

export const byName = (a, b) => a.name.localeCompare(b.name, undefined, { numeric: true });

export function classPicker(label, onPick, onChange) {
  function options(typed) {
    const found = matching([...[...app.status.classes].sort(byName), { name: NONE }], typed);
    const isNew = typed && !found.some(({ name }) => nameKey(name) === nameKey(typed));
    return isNew ? [...found, { name: typed, isNew, tag: "new class" }] : found;
  }
  return picker({ id: "typed", label, options, onPick, onChange });
}

/** Letters are never commands, so a class's name can be typed at any time, in any alphabet. */
export const isTyping = ({ key }) => ([...key].length === 1 && key !== " ") || ["Dead", "Process"].includes(key);
