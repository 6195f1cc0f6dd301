// Sorts and filters the table of submissions. Without this script the whole table is still shown.
const INITIAL_ROW_LIMIT = 100;
// Letters that Unicode does not decompose into a base letter and an accent.
const ASCII_FORMS = { ø: "o", ł: "l", đ: "d", ð: "d", ħ: "h", ı: "i", ß: "ss", æ: "ae", œ: "oe", þ: "th", "’": "'" };
const section = document.querySelector("#submissions");
const searchInput = section.querySelector("input");
const filterSelect = section.querySelector("select");
const countOutput = section.querySelector("output");
const showAllButton = section.querySelector(".show-all");
const tableBody = section.querySelector("tbody");
const headings = [...section.querySelectorAll("th")];
const collator = new Intl.Collator(undefined, { numeric: true });
const entries = [...tableBody.rows].map((row) => ({
  row,
  filters: row.dataset.filters.split(" "),
  text: normalizeText(`${row.textContent} ${row.dataset.keys}`),
}));
// The view is stored in the browser's history, so that it survives Back and a reload.
const view = { query: "", filter: "", column: null, direction: 1, showsAll: false, ...history.state };

function normalizeText(text) {
  const unaccented = text.normalize("NFKD").toLowerCase().replace(/\p{M}/gu, "");
  return unaccented.replace(/[^ -~]/g, (letter) => ASCII_FORMS[letter] ?? letter);
}

function filterRows() {
  const words = normalizeText(view.query).split(/\s+/);
  const limit = view.showsAll ? Infinity : INITIAL_ROW_LIMIT;
  let matchCount = 0;
  for (const { row, filters, text } of entries) {
    const matchesFilter = !view.filter || filters.includes(view.filter);
    row.hidden = !(matchesFilter && words.every((word) => text.includes(word)));
    if (!row.hidden) matchCount += 1;
    row.classList.toggle("beyond-limit", matchCount > limit);
  }
  const visibleCount = Math.min(matchCount, limit);
  countOutput.textContent = `${visibleCount.toLocaleString("en")} of ${entries.length.toLocaleString("en")}`;
  showAllButton.textContent = `Show all ${matchCount.toLocaleString("en")}`;
  showAllButton.hidden = matchCount <= limit;
}

function sortRows() {
  for (const heading of headings) heading.removeAttribute("aria-sort");
  headings[view.column].setAttribute("aria-sort", view.direction > 0 ? "ascending" : "descending");
  for (const entry of entries) {
    const cell = entry.row.cells[view.column];
    entry.key = cell.dataset.value ? Number(cell.dataset.value) : cell.textContent;
  }
  const compareKeys = (a, b) => (typeof a === "number" ? a - b : collator.compare(a, b));
  entries.sort((a, b) => view.direction * compareKeys(a.key, b.key));
  tableBody.replaceChildren();
  filterRows();
  tableBody.append(...entries.map(({ row }) => row));
}

function updateView(changes, render = filterRows) {
  Object.assign(view, changes);
  render();
  history.replaceState(view, "");
}

headings.forEach((heading, column) => {
  heading.addEventListener("click", () => {
    updateView({ column, direction: view.column === column ? -view.direction : 1 }, sortRows);
  });
});
searchInput.addEventListener("input", () => updateView({ query: searchInput.value }));
filterSelect.addEventListener("input", () => updateView({ filter: filterSelect.value }));
showAllButton.addEventListener("click", () => updateView({ showsAll: true }));

searchInput.value = view.query;
filterSelect.value = view.filter;
view.filter = filterSelect.value; // A regrade may have removed that filter's option.
section.querySelector(".controls").hidden = false;
if (headings[view.column]) sortRows();
else filterRows();
