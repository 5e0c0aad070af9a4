// @ts-check
const form = /** @type {HTMLFormElement} */ (document.querySelector("form"));
const cases = [...document.querySelectorAll("details")];

/** @param {string} name */
const field = (name) => /** @type {HTMLInputElement} */ (form.elements.namedItem(name));

/** @param {HTMLDetailsElement} item */
function matches(item) {
  const control = field("control").value;
  return (
    ["verdict", "kind", "target"].every((name) => ["", item.dataset[name]].includes(field(name).value)) &&
    (control === "" || (item.dataset.controls ?? "").split(" ").includes(control)) &&
    (item.textContent ?? "").toLowerCase().includes(field("text").value.toLowerCase())
  );
}

function filter() {
  for (const item of cases) item.hidden = !matches(item);
  field("shown").value = `${cases.filter((item) => !item.hidden).length} of ${cases.length}`;
}

form.addEventListener("input", filter);
form.addEventListener("submit", (event) => event.preventDefault());
for (const button of document.querySelectorAll("button")) {
  button.addEventListener("click", () => {
    field("control").value = button.dataset.control ?? "";
    field("target").value = button.dataset.target ?? "";
    filter();
  });
}
filter();
