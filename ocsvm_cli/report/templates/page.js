// The picked entity and date. They are kept in the address, so that Back and a reload restore them.
"use strict";

const collator = new Intl.Collator("en", { numeric: true });
const entitySelect = document.getElementById("entity");
const entityNames = new Set([...(entitySelect?.options ?? [])].map((option) => option.value));
// An empty `entity` means all entities, and an empty `date` no row.
const view = { entity: "", date: "" };

function createElement(tag, text, properties = {}) {
  return Object.assign(document.createElement(tag), { textContent: text }, properties);
}

function applyView({ entity, date }) {
  Object.assign(view, { entity: entityNames.has(entity) ? entity : "", date });
  if (entitySelect) entitySelect.value = view.entity;
  document.body.classList.toggle("has-entity", view.entity !== "");
  for (const element of document.querySelectorAll("[data-for-entity]")) element.hidden = element.dataset.forEntity !== view.entity;
  for (const element of document.querySelectorAll("[data-picks]")) element.ariaCurrent = element.dataset.picks === view.entity;
  document.dispatchEvent(new Event("viewchange"));
}

function applyAddress() {
  const parameters = new URLSearchParams(location.search);
  applyView({ entity: parameters.get("entity") ?? "", date: parameters.get("date") ?? "" });
}

function changeView(changes) {
  applyView({ ...view, ...changes });
  const address = new URL(location);
  address.search = new URLSearchParams(Object.entries(view).filter(([, value]) => value));
  if (address.href !== location.href) history.pushState(null, "", address);
}

if (entitySelect) {
  entitySelect.append(...[...entitySelect.options].slice(1).sort((a, b) => collator.compare(a.value, b.value)));
  entitySelect.addEventListener("change", () => changeView({ entity: entitySelect.value }));
}
document.addEventListener("click", ({ target }) => {
  if (target.dataset.picks) changeView({ entity: target.dataset.picks });
  else target.closest("figure.wide")?.classList.toggle("enlarged");
});
addEventListener("popstate", applyAddress);
applyAddress();
