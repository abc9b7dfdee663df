"use strict";
const body = document.querySelector("tbody");
const detail = document.getElementById("detail");
let opacity = 0.6;

// A row's details wait in a template, so that their pictures load only when it is chosen.
function choose(row) {
  body.querySelector(".chosen")?.classList.remove("chosen");
  row.classList.add("chosen");
  const card = document.getElementById(row.dataset.card);
  const parts = [row.querySelector("template"), card].filter(Boolean);
  detail.replaceChildren(...parts.map((part) => part.content.cloneNode(true)));
  detail.scrollTop = 0;
  const slider = detail.querySelector(".opacity");
  if (!slider) return;
  slider.value = opacity;
  const [slide, layer] = detail.querySelectorAll(".stack img");
  slider.oninput = () => {
    layer.style.opacity = opacity = slider.value;
    slide.style.filter = `grayscale(${Math.min(2 * opacity, 1)})`; // the stain would tint the scale
  };
  slider.oninput();
}

function sortBy(heading) {
  const numeric = heading.classList.contains("number");
  const before = heading.getAttribute("aria-sort");
  const descending = before ? before === "ascending" : numeric;
  for (const other of heading.parentNode.children) other.removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", descending ? "descending" : "ascending");
  const collator = new Intl.Collator(undefined, { numeric: true });
  const compare = numeric ? (a, b) => a - b : collator.compare;
  const keyed = [...body.rows].map((row) => [row.cells[heading.cellIndex]?.dataset.key ?? "", row]);
  // Rows without a value, such as failures, stay at the top and so in sight.
  keyed.sort(([a], [b]) => (b === "") - (a === "") || (descending ? compare(b, a) : compare(a, b)));
  body.replaceChildren(...keyed.map(([, row]) => row));
}

body.onclick = (event) => choose(event.target.closest("tr"));
body.onkeydown = (event) => {
  const shown = [...body.rows].filter((row) => !row.hidden);
  const step = { ArrowDown: 1, ArrowUp: -1, Enter: 0 }[event.key];
  const next = shown[shown.indexOf(event.target) + step];
  if (!next) return;
  event.preventDefault();
  next.focus();
  choose(next);
};
for (const button of document.querySelectorAll("th button")) {
  button.onclick = () => sortBy(button.parentNode);
}
document.getElementById("filter").oninput = (event) => {
  const wanted = event.target.value.toLowerCase();
  for (const row of body.rows) row.hidden = !row.textContent.toLowerCase().includes(wanted);
};
const first = body.querySelector("[data-status=ok]") ?? body.rows[0];
if (first) choose(first);
