// The URL's fragment holds the whole view: the filters, and the case that is open. Every control
// only changes the fragment, so a reload and the Back button need no code of their own.
// @ts-check
"use strict";

/** More rows than this are laid out only on request, and in print. `page.css` has the number too. */
const FIRST_ROWS = 200;
/** The fields that a cell has a `data-` attribute for, which holds a list of words. */
const FACETS = ["promise", "control", "framework", "verdict", "severity", "tag", "opening", "kind"];
/** The fields that choose what is compared. A link in the summary leaves them as they are. */
const COMPARISON = ["target", "against", "differ"];

/**
 * @typedef {object} Row
 * @property {HTMLTableRowElement} element
 * @property {string} id
 * @property {number} severity
 * @property {HTMLAnchorElement} link
 * @property {HTMLTableCellElement[]} cells One for each target.
 */

/** @param {string} selector @param {ParentNode} within */
const find = (selector, within = document) => /** @type {HTMLElement} */ (within.querySelector(selector));

const form = /** @type {HTMLFormElement} */ (find("form"));
const fields = [.../** @type {NodeListOf<HTMLInputElement>} */ (form.querySelectorAll("input, select"))];
const list = /** @type {HTMLTableElement} */ (find("#list"));
const headings = [...list.rows[0].cells].slice(2);
/** @type {Row[]} */
const rows = [...list.tBodies[0].rows].map((element) => ({
  element,
  id: element.dataset.id ?? "",
  severity: Number(element.dataset.severity),
  link: /** @type {HTMLAnchorElement} */ (find("a", element)),
  cells: [...element.cells].slice(2),
}));

/** Each with the filter that it stands for. */
const summaryLinks = new Map([...document.querySelectorAll("#summary a")].map((link) => [link, new URLSearchParams(link.getAttribute("href")?.slice(1))]));

/** @type {WeakMap<HTMLElement, string>} */
const searchTexts = new WeakMap();
/** @type {Row | undefined} */
let openRow;
/** @type {string | undefined} */
let listedFilters;
let isTyping = false;

const currentView = () => new URLSearchParams(location.hash.slice(1) || document.body.dataset.firstView);

/**
 * An empty fragment would bring the first view back, and scroll to the top. No element has the id `all`.
 * @param {URLSearchParams} view
 */
const addressOf = (view) => `#${view.toString() || "all"}`;

/** @param {HTMLElement} cell */
const storyOf = (cell) => cell.querySelector("template")?.content;

/** Nothing gets through where a case was not run, just as where it held. @param {HTMLElement} cell */
const outcomeOf = ({ dataset: { verdict = "skipped", opening } }) => (["held", "skipped"].includes(verdict) ? "" : `${verdict} ${opening}`);

/** @param {Row} row @param {HTMLElement} cell */
function searchTextOf(row, cell) {
  const parts = () => [row.element.cells[0], ...(storyOf(cell)?.querySelectorAll("[data-own]") ?? [])];
  const text = searchTexts.get(cell) ?? parts().map((part) => part.textContent).join(" ").toLowerCase();
  searchTexts.set(cell, text);
  return text;
}

/** @param {URLSearchParams} view @returns {(cell: HTMLElement) => boolean} */
function chosenTargets(view) {
  const names = [view.get("target"), view.get("against")].filter(Boolean);
  return (cell) => names.length === 0 || names.includes(cell.dataset.target ?? "");
}

/** @param {URLSearchParams} view @returns {Row[]} */
function rowsIn(view) {
  const isChosen = chosenTargets(view);
  const isOneTarget = headings.filter(isChosen).length === 1;
  const words = (view.get("text") ?? "").toLowerCase().split(/\s+/).filter(Boolean);
  const facets = FACETS.filter((name) => view.get(name));

  /** @param {Row} row @param {HTMLElement} cell */
  const matches = (row, cell) =>
    cell.dataset.verdict !== undefined &&
    facets.every((name) => (cell.dataset[name] ?? "").split(" ").includes(view.get(name) ?? "")) &&
    words.every((word) => searchTextOf(row, cell).includes(word));
  /** One target alone is compared with all the others. A diff knows what changed. @param {Row} row */
  const differs = (row) =>
    row.element.dataset.change !== undefined && !view.get("against")
      ? row.element.dataset.change !== ""
      : new Set(row.cells.filter((cell) => isOneTarget || isChosen(cell)).map(outcomeOf)).size > 1;

  const found = rows
    .filter((row) => row.cells.some((cell) => isChosen(cell) && matches(row, cell)))
    .filter((row) => !view.get("differ") || differs(row))
    .filter((row) => !view.get("change") || row.element.dataset.change?.split(" ").includes(view.get("change") ?? ""))
    .map((row) => ({ row, urgency: Math.max(...row.cells.filter(isChosen).map((cell) => Number(cell.dataset.urgency ?? 0))) }));

  const sort = view.get("sort");
  found.sort((left, right) => {
    const byVerdict = right.urgency - left.urgency;
    const bySeverity = right.row.severity - left.row.severity;
    const byId = left.row.id < right.row.id ? -1 : 1;
    if (sort === "id") return byId;
    return (sort === "severity" ? bySeverity || byVerdict : byVerdict || bySeverity) || byId;
  });
  return found.map(({ row }) => row);
}

/** @param {URLSearchParams} filters */
function showList(filters) {
  for (const field of fields) {
    const value = filters.get(field.name) ?? "";
    if (field.type === "checkbox") field.checked = value !== "";
    else if (field.value !== value) field.value = value;
  }

  const isChosen = chosenTargets(filters);
  const shown = rowsIn(filters);
  const body = document.createElement("tbody");
  const prefix = filters.toString() ? `#${filters}&` : "#";
  for (const heading of headings) heading.hidden = !isChosen(heading);
  list.tBodies[0].remove();
  for (const row of shown) {
    for (const cell of row.cells) cell.hidden = !isChosen(cell);
    row.link.setAttribute("href", prefix + new URLSearchParams({ case: row.id }));
    body.append(row.element);
  }
  list.append(body);
  list.classList.remove("whole");
  find("#more").hidden = shown.length <= FIRST_ROWS;
    find("output", form).textContent = `${shown.length} of ${rows.length} cases`;

  const chosen = [...filters].map(([name, value]) => (name === "differ" ? "only where they differ" : `${name}: ${value}`));
  find("#chosen").textContent = chosen.length > 0 ? `Filtered by ${chosen.join("; ")}` : "";
  for (const [link, own] of summaryLinks) {
    const kept = [...filters].filter(([name]) => COMPARISON.includes(name));
    link.setAttribute("href", addressOf(new URLSearchParams([...kept, ...own])));
  }
}

/** @param {Row} row @param {URLSearchParams} filters */
function showCase(row, filters) {
  const chosen = row.cells.filter(chosenTargets(filters)).flatMap((cell) => storyOf(cell) ?? []);
  const stories = chosen.length > 0 ? chosen : row.cells.flatMap((cell) => storyOf(cell) ?? []);
  find("#case .targets").replaceChildren(...stories.map((story) => story.cloneNode(true)));
  find("#back").setAttribute("href", addressOf(filters));

  const id = document.createElement("small");
  id.textContent = row.id;
  find("#case h1").replaceChildren(`${row.link.textContent} `, id);
  find("#case h1").focus();
  scrollTo(0, 0);
}

function show() {
  const filters = currentView();
  const [id, wasOpen] = [filters.get("case"), openRow];
  filters.delete("case");
  filters.delete("all");
  openRow = rows.find((row) => row.id === id);
  find("#overview").hidden = openRow !== undefined;
  find("#case").hidden = openRow === undefined;

  if (filters.toString() !== listedFilters) showList(filters);
  listedFilters = filters.toString();
  if (openRow) showCase(openRow, filters);
  else wasOpen?.link.focus();
}

/** @param {Event} event */
function onInput(event) {
  const view = new URLSearchParams();
  for (const field of fields) {
    if (field.type === "checkbox" ? field.checked : field.value) view.set(field.name, field.value);
  }
  // One search is one step back, however many letters it has.
  const wasTyping = isTyping;
  isTyping = /** @type {HTMLInputElement} */ (event.target).type === "search";
  if (isTyping && wasTyping) location.replace(addressOf(view));
  else location.assign(addressOf(view));
  show();
}

/** @param {HTMLElement} story */
async function copyCommand(story) {
  const command = find(".command", story);
  try {
    await navigator.clipboard.writeText(command.textContent ?? "");
    find("output", story).textContent = "Copied.";
  } catch {
    getSelection()?.selectAllChildren(command);
    find("output", story).textContent = "The browser refused. It is selected: press Ctrl-C.";
  }
}

function goToCases() {
  find("#cases").focus();
  find("#cases").scrollIntoView();
}

addEventListener("hashchange", show);
addEventListener("beforeprint", () => document.querySelectorAll("details").forEach((folded) => (folded.open = true)));
addEventListener("keydown", (event) => {
  if (event.key === "Escape" && openRow) find("#back").click();
});
form.addEventListener("input", onInput);
form.addEventListener("focusout", () => (isTyping = false));
form.addEventListener("submit", (event) => event.preventDefault());
form.addEventListener("reset", () => location.assign(addressOf(new URLSearchParams())));
find("#skip").addEventListener("click", goToCases);
find("#more").addEventListener("click", () => {
  list.classList.add("whole");
  find("#more").hidden = true;
  find("a", list.tBodies[0].rows[FIRST_ROWS]).focus();
});
find("#case").addEventListener("click", (event) => {
  const story = /** @type {HTMLElement} */ (event.target).closest(".copy")?.closest("article");
  if (story) copyCommand(story);
});
for (const link of document.querySelectorAll(".posture a, #summary a")) {
  link.addEventListener("click", () => setTimeout(goToCases));
}
show();
