// Sorting, row limits, the entity filter and the phone layout of the page's tables.
"use strict";

const phoneQuery = matchMedia("screen and (max-width: 44rem)");
const formatCount = (count) => count.toLocaleString("en");

function getColumnNames(table) {
  return [...table.tHead.rows[0].cells].map((header) => header.dataset.name);
}

// Returns null for an empty cell, which sorts last in both directions.
function getSortKey(cell) {
  if (cell.textContent === "") return null;
  return "value" in cell.dataset ? Number(cell.dataset.value.replace("inf", "Infinity")) : cell.textContent;
}

function sortRows(table, header) {
  const current = header.getAttribute("aria-sort");
  const descending = current ? current === "ascending" : header.classList.contains("number");
  for (const other of header.parentNode.cells) other.removeAttribute("aria-sort");
  header.setAttribute("aria-sort", descending ? "descending" : "ascending");
  const entries = [...table.tBodies[0].rows].map((row) => [getSortKey(row.cells[header.cellIndex]), row]);
  entries.sort(([a], [b]) => {
    if (a === null || b === null) return (a === null) - (b === null);
    const order = typeof a === "number" ? (a > b) - (a < b) : collator.compare(a, b);
    return descending ? -order : order;
  });
  table.tBodies[0].append(...entries.map(([, row]) => row));
}

function updateVisibleRows(container) {
  const table = container.querySelector("table"), { dataset } = container;
  const entityIndex = getColumnNames(table).indexOf("entity");
  const entity = entityIndex < 0 ? "" : view.entity;
  const limit = Number(dataset.visibleRows ?? Infinity);
  let matchCount = 0;
  for (const row of table.tBodies[0].rows) {
    // A row without an entity, such as a shared event, applies to each.
    const matches = !entity || [entity, ""].includes(row.cells[entityIndex].textContent);
    row.hidden = !matches || ++matchCount > limit;
  }
  const entityCounts = new Map(Object.entries(JSON.parse(dataset.entityRowCounts)));
  const total = entity ? (entityCounts.get(entity) ?? 0) + (entityCounts.get("") ?? 0) : Number(dataset.rowCount);
  const shownCount = Math.min(matchCount, limit), owner = entity && ` for ${entity}`;
  const source = matchCount < total ? ` All are in ${dataset.source}.` : "";
  const cut = shownCount < total ? `Showing ${formatCount(shownCount)} of ${formatCount(total)} rows${owner}.${source}` : "";
  container.querySelector(".row-count").textContent = total ? cut : `${dataset.emptyText}${owner}.`;
  container.classList.toggle("empty", !matchCount);
  const button = container.querySelector(".more");
  button.hidden = matchCount <= limit;
  button.textContent = `Show ${formatCount(matchCount - limit)} more`;
}

// On a phone, a table that is too wide becomes a list of cards. Elsewhere it scrolls, with a hint.
function fitTable(scroller) {
  const table = scroller.querySelector("table"), isTooWide = () => scroller.scrollWidth > scroller.clientWidth + 1;
  if (phoneQuery.matches && isTooWide()) table.classList.add("cards", "grid");
  scroller.classList.toggle("overflowing", isTooWide());
}

function initializeTable(container) {
  const table = container.querySelector("table"), scroller = container.querySelector(".scroll");
  const button = createElement("button", "", { className: "more", type: "button" });
  container.querySelector(".row-count").before(button);
  scroller.after(createElement("p", "Scroll sideways for more →", { className: "scroll-hint" }));
  button.addEventListener("click", () => {
    delete container.dataset.visibleRows;
    updateVisibleRows(container);
  });
  for (const header of table.tHead.rows[0].cells) {
    header.addEventListener("click", () => {
      sortRows(table, header);
      updateVisibleRows(container);
    });
    // A card labels each cell, except those that explain themselves.
    if (["date", "entity", "reason", "detector", "data set"].includes(header.dataset.name)) continue;
    for (const row of table.querySelectorAll("tbody tr")) row.cells[header.cellIndex].dataset.heading = header.textContent;
  }
  document.addEventListener("viewchange", () => updateVisibleRows(container));
  updateVisibleRows(container);
  new ResizeObserver(() => requestAnimationFrame(() => fitTable(scroller))).observe(scroller);
}

document.querySelectorAll(".table").forEach(initializeTable);
