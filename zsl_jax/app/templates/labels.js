// The labels given so far: kept in the browser's storage, and written as a CSV file.

const data = JSON.parse(document.getElementById("data").textContent);
const storageKey = document.body.dataset.storageKey;

/** From a sample's place on the page to the name of its class. */
let labels = new Map();
let isStored = true;

function loadLabels() {
  try {
    labels = new Map(JSON.parse(localStorage.getItem(storageKey)));
  } catch {
    isStored = false;
  }
}

function setLabel(place, name) {
  if (name === undefined) labels.delete(place);
  else labels.set(place, name);
  try {
    localStorage.setItem(storageKey, JSON.stringify([...labels]));
    isStored = true;
  } catch {
    isStored = false;
  }
}

// What Python's str.strip takes for space. The table reader strips each cell.
const SPACE = /[\t-\r\x1c-\x20\x85\xa0\u1680\u2000-\u200a\u2028\u2029\u202f\u205f\u3000]/;
// As in data/cells.py, whose reader takes the apostrophe off again.
const FORMULA = /^'*[=+\-@]/;

function csvCell(cell) {
  let start = 0;
  while (SPACE.test(cell.charAt(start))) start++;
  const text = cell.slice(start);
  return `"${FORMULA.test(text) ? "'" : ""}${text.replaceAll('"', '""')}"`;
}

function downloadLabels() {
  const rows = [...labels].sort(([a], [b]) => a - b).map(([place, name]) => {
    const { id, source = data.origin } = data.samples[place];
    return `${[id, name, source].map(csvCell).join(",")}\n`;
  });
  // Without the byte order mark, Excel would not take the file for UTF-8.
  const file = new Blob([`\ufeffid,class,${data.column}\n`, ...rows], { type: "text/csv" });
  const link = document.createElement("a");
  link.href = URL.createObjectURL(file);
  link.download = "corrections.csv";
  link.click();
}
