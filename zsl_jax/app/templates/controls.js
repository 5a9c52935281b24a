// What the keys, the buttons, the filter and the box for a class's name do.

const MOST_CHOICES = 7;

/** Each change's place and the label that it had before, the latest last. */
const changes = [];
let choices = [];
let choice = 0;

function moveTo(position) {
  view.position = Math.max(0, Math.min(position, view.places.length - 1));
  $("typed").value = "";
  $("typed").blur();
  draw();
  revealRow();
  document.querySelector("main").scrollTop = 0;
}

function say(place, ...words) {
  $("last").replaceChildren(userText(data.samples[place].id), ": ", ...words);
}

function change(place, name) {
  changes.push([place, labels.get(place)]);
  setLabel(place, name);
  say(place, name === undefined ? "cleared" : userText(name));
}

function give(name) {
  change(currentPlace(), name);
  moveTo(view.position + 1);
}

function confirmCurrent() {
  const sample = data.samples[currentPlace()];
  if (!sample || sample.state || labels.has(currentPlace())) moveTo(view.position + 1);
  else give(data.classes[sample.top[0]]);
}

function undo() {
  const [place, name] = changes.pop();
  setLabel(place, name);
  say(place, "undone");
  if (!view.places.includes(place)) {
    $("filter").value = "all";
    applyFilter();
  }
  moveTo(view.places.indexOf(place));
}

/** A sample is under its state, or else under its first guess. */
const groupOf = (sample) => sample.state ?? String(sample.top[0]);

function fillFilter() {
  const sizes = new Map();
  for (const group of data.samples.map(groupOf)) sizes.set(group, (sizes.get(group) ?? 0) + 1);
  const option = (group, name) => new Option(`\u2068${name}\u2069 (${count(sizes.get(group))})`, group);
  const classes = [...data.classes.entries()]
    .filter(([label]) => sizes.has(String(label)))
    .sort(([, a], [, b]) => a.localeCompare(b, "en", { numeric: true }))
    .map(([label, name]) => option(String(label), name));
  $("filter").append(
    new Option("All samples", "all"),
    new Option("Not labelled yet", "open"),
    new Option("Labelled", "labelled"),
    ...Object.entries(STATES).filter(([state]) => sizes.has(state)).map((entry) => option(...entry)),
    element("optgroup", { label: "Predicted class" }, ...classes),
  );
}

/** The list stays as it is until the filter changes, so that rows don't jump while one works. */
function applyFilter() {
  const wanted = $("filter").value;
  const passes = {
    all: () => true,
    open: (place) => !labels.has(place) && data.samples[place].state !== "unreadable",
    labelled: (place) => labels.has(place),
  }[wanted] ?? ((place) => groupOf(data.samples[place]) === wanted);
  view.places = [...data.samples.keys()].filter(passes);
  moveTo(view.places.findIndex((place) => !labels.has(place)));
}

const nameKey = (name) => name.normalize("NFKC").toLowerCase().trim().replace(/\s+/g, " ");

function findChoices() {
  const typed = $("typed").value.trim().replace(/\s+/g, " ");
  const key = nameKey(typed);
  const words = key.split(" ");
  const closeness = (name) => (name === typed) + (nameKey(name) === key) + nameKey(name).startsWith(key);
  const names = [...new Set([...data.classes, ...labels.values()])]
    .filter((name) => words.every((word) => nameKey(name).includes(word)))
    .sort((a, b) => closeness(b) - closeness(a));
  choices = names.slice(0, MOST_CHOICES).map((name) => ({ name }));
  if (key && !names.some((name) => nameKey(name) === key)) choices.push({ name: typed, isNew: true });
  // With nothing typed, Enter must not give whichever class comes first.
  highlight(key ? 0 : -1);
}

function highlight(wanted) {
  choice = wanted;
  const options = choices.map(({ name, isNew }, i) => element(
    "div",
    { role: "option", ariaSelected: String(i === choice), onclick: () => give(name) },
    isNew && span("tag", "new class"),
    userText(name),
  ));
  $("choices").replaceChildren(...options);
}

function onTypingKey(event) {
  const act = {
    ArrowDown: () => highlight((choice + 1) % choices.length),
    ArrowUp: () => highlight((choice > 0 ? choice : choices.length) - 1),
    Enter: () => choices[choice] && give(choices[choice].name),
    Escape: () => moveTo(view.position),
  }[event.key];
  if (!act) return;
  event.preventDefault();
  act();
}

const BUTTON_KEYS = {
  enter: "confirm", arrowup: "back", arrowleft: "back", arrowdown: "skip", arrowright: "skip",
  x: "clear", u: "undo", d: "download",
};

function onKey(event) {
  if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing) return;
  if (event.target === $("typed")) return onTypingKey(event);
  const key = event.key.toLowerCase();
  if (event.target === $("filter") || (key === "enter" && event.target.matches("button"))) return;
  const target = /^[123]$/.test(key) ? $("guesses").children[key - 1] : $(BUTTON_KEYS[key]);
  if (!target && key !== "c") return;
  event.preventDefault();
  // A key held down must not label samples that nobody has looked at.
  if (event.repeat && !key.startsWith("arrow")) return;
  if (target) target.click();
  else $("typed").focus();
}

$("confirm").onclick = confirmCurrent;
$("back").onclick = () => moveTo(view.position - 1);
$("skip").onclick = () => moveTo(view.position + 1);
$("clear").onclick = () => {
  change(currentPlace(), undefined);
  draw();
};
$("undo").onclick = undo;
$("download").onclick = downloadLabels;
$("filter").onchange = () => {
  $("filter").blur();
  applyFilter();
};
$("typed").oninput = $("typed").onfocus = findChoices;
$("list").onscroll = drawRows;
addEventListener("resize", () => {
  revealRow();
  drawRows();
});
addEventListener("keydown", onKey);
// A clicked button would keep the focus, and with it the Enter key.
addEventListener("mousedown", (event) => event.target.closest("button, #choices") && event.preventDefault());
// The same page in another tab has stored a label.
addEventListener("storage", (event) => {
  if (event.key !== storageKey) return;
  loadLabels();
  draw();
});
addEventListener("beforeunload", (event) => !isStored && labels.size && event.preventDefault());

document.title = `Review ${data.name}`;
$("name").append(data.name);
loadLabels();
fillFilter();
applyFilter();
