// Draws the rows in sight and the current sample. Users' text only ever becomes text nodes.

const ROW_HEIGHT = 60;
const STATES = { rejected: "None of these", unreadable: "Can't be read" };

const $ = (id) => document.getElementById(id);
const count = (number) => number.toLocaleString("en");
const blocks = document.querySelectorAll(".previews");
const decodedBlocks = [];

/** The places of the samples that pass the filter, and the position of the current one in it. */
const view = { places: [], position: 0 };
const currentPlace = () => view.places[view.position];

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.filter(Boolean));
  return made;
}

const span = (className, ...children) => element("span", { className }, ...children);
// Isolated, so that a right-to-left name can't reorder what stands beside it.
const userText = (text, className = "") => element("bdi", { className }, text);

function percent(value) {
  if (value < 1) return "<1%";
  return value > 99 ? ">99%" : `${Math.round(value)}%`;
}

/** The examples' previews follow the samples'. A text that is its own preview is stored once. */
function previewAt(place) {
  const block = Math.floor(place / data.previewsInBlock);
  decodedBlocks[block] ??= JSON.parse(blocks[block].textContent);
  const preview = decodedBlocks[block][place % data.previewsInBlock];
  return preview ?? (data.column === "text" ? data.samples[place]?.source : undefined);
}

function picture(preview) {
  return preview?.jpeg && element("img", { src: `data:image/jpeg;base64,${preview.jpeg}`, alt: "" });
}

function shown(preview) {
  if (!preview) return null;
  return picture(preview) || element("p", { className: "text", dir: "auto" }, preview);
}

function row(position) {
  const place = view.places[position];
  const { id, top, percent: shares, state } = data.samples[place];
  const preview = previewAt(place);
  const label = labels.get(place);
  const guess = data.classes[top[0]];
  const isConfirmed = label === guess && !state;
  let note = span(`note ${state}`, STATES[state]);
  if (label !== undefined) {
    note = span(`note ${isConfirmed ? "confirmed" : "corrected"}`, isConfirmed ? "✓ " : "→ ", userText(label));
  } else if (!state) {
    note = span("note", userText(guess), span("share", percent(shares[0])));
  }
  const title = typeof preview === "string" && preview.trim() ? preview.slice(0, 200) : id;
  const made = element(
    "div",
    { className: "row", ariaCurrent: String(position === view.position), onclick: () => moveTo(position) },
    picture(preview),
    element("div", {}, userText(title, "title"), note),
  );
  Object.assign(made.style, { top: `${position * ROW_HEIGHT}px`, height: `${ROW_HEIGHT}px` });
  return made;
}

function drawRows() {
  $("rows").style.height = `${view.places.length * ROW_HEIGHT}px`;
  const { scrollTop, clientHeight } = $("list");
  const first = Math.max(0, Math.floor(scrollTop / ROW_HEIGHT) - 3);
  const end = Math.min(view.places.length, Math.ceil((scrollTop + clientHeight) / ROW_HEIGHT) + 3);
  $("rows").replaceChildren(...Array.from({ length: end - first }, (_, i) => row(first + i)));
}

function revealRow() {
  const list = $("list");
  const top = view.position * ROW_HEIGHT;
  list.scrollTop = Math.min(top, Math.max(list.scrollTop, top + 2 * ROW_HEIGHT - list.clientHeight));
}

function guessButton(sample, rank, label) {
  const name = data.classes[sample.top[rank]];
  const button = element(
    "button",
    { className: "guess", ariaPressed: String(name === label), onclick: () => give(name) },
    element("kbd", {}, String(rank + 1)),
    userText(name),
    !data.seen[sample.top[rank]] && span("tag", "unseen"),
    span("share", percent(sample.percent[rank])),
  );
  button.style.setProperty("--share", `${sample.percent[rank]}%`);
  return button;
}

function neighbours({ near }) {
  const cards = near.map((example) => {
    const [id, label] = data.examples[example];
    const preview = shown(previewAt(data.samples.length + example));
    const caption = element("figcaption", {}, userText(data.classes[label]));
    return element("figure", { title: id }, preview ?? userText(id, "quiet"), caption);
  });
  if (!cards.length) return [];
  return [element("h2", {}, "Nearest labelled samples"), element("div", { className: "cards" }, ...cards)];
}

function traits({ top }) {
  const pair = top.slice(0, 2);
  const rows = (data.traits[pair] ?? []).map(([name, first, second, higher]) => {
    const cells = [first, second].map((value, side) => element("td", { className: side === higher ? "higher" : "" }, value));
    return element("tr", {}, element("td", {}, userText(name)), ...cells);
  });
  if (!rows.length) return [];
  const names = pair.map((label) => element("th", {}, userText(data.classes[label])));
  const header = element("tr", {}, element("th", {}, "trait"), ...names);
  return [element("h2", {}, "What separates the first two"), element("table", {}, header, ...rows)];
}

function verdict({ state }, label) {
  if (label !== undefined) return ["Your label: ", userText(label, "label")];
  if (state === "rejected") return [span(state, `${STATES[state]}.`), " Enter agrees, and gives no label."];
  return state ? [span(state, `${STATES[state]},`), " so it takes no label."] : [];
}

function drawSample(place) {
  const sample = data.samples[place];
  const label = labels.get(place);
  const position = span("quiet", `${count(view.position + 1)} of ${count(view.places.length)}`);
  const heading = element("h2", { title: data.column === "image" ? sample.source : "" }, userText(sample.id), position);
  $("sample").replaceChildren(heading, shown(previewAt(place)) ?? element("p", { className: "quiet" }, "No preview."));
  $("guesses").replaceChildren(...sample.top.map((_, rank) => guessButton(sample, rank, label)));
  $("chooser").hidden = sample.state === "unreadable";
  $("verdict").replaceChildren(...verdict(sample, label));
  $("neighbours").replaceChildren(...neighbours(sample));
  $("traits").replaceChildren(...traits(sample));
}

function draw() {
  const place = currentPlace();
  $("empty").hidden = place !== undefined;
  $("detail").hidden = place === undefined;
  if (place !== undefined) drawSample(place);
  $("progress").textContent = `${count(labels.size)} of ${count(data.samples.length)} labelled`;
  $("unsaved").hidden = isStored;
  $("download").disabled = !labels.size;
  $("clear").disabled = !labels.has(place);
  $("undo").disabled = !changes.length;
  drawRows();
}
