// The timeline's controls: the range, the selected row and its details, by pointer and keyboard.
"use strict";

const RANGES = [["1 min", MINUTE], ["10 min", 10 * MINUTE], ["1 hour", HOUR], ["1 day", DAY], ["1 week", 7 * DAY],
  ["1 month", 31 * DAY], ["1 year", 366 * DAY], ["5 years", 1827 * DAY]];
const ROW_RANGES = [100, 1000, 10_000, 100_000].map((count) => [`${formatCount(count)} rows`, count]);
const DEFAULT_SIGNAL_COUNT = 3, CONTEXT_ROWS = 40;
// In pixels. Rows closer together than MIN_ROW_SPACING cannot be pointed at one by one.
const MIN_ROW_SPACING = 3, MARKER_RADIUS = isTouchScreen ? 10 : 4, MAX_CLICK_MOVEMENT = 5;

const tooltip = document.getElementById("tooltip");
const cursor = document.getElementById("cursor");
const dateInput = document.getElementById("date");
// `time` is the time that was asked for, which may lie between rows; `date` is the applied view.date.
const selection = { row: null, time: null, date: "" };

const formatNumber = (value) => value?.toLocaleString("en", { maximumSignificantDigits: 7 }) ?? "missing";
const formatRowTime = (row) => String(state.entity.axisTimes[row]).slice(0, state.entity.timeLength);

function parseTime(text) {
  if (!state.timeline.hasDates) return Number.parseFloat(text);
  const [date, time = "00:00"] = text.replace(/(Z|[+-]\d\d:?\d\d)$/, "").split(/[ T]/);
  return Date.parse(`${date}T${time.length === 2 ? `${time}:00` : time}Z`);
}

async function decodeTimeline(encoded) {
  const bytes = Uint8Array.from(atob(encoded), (character) => character.charCodeAt(0));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
}

function prepareEntity(entity) {
  let time = 0;
  entity.times = entity.timeSteps.map((step) => (time += step));
  entity.axisTimes = entity.times.map(formatAxisTime);
  entity.flagged = Object.keys(entity.reasons).map(Number);
  const padding = Math.max(0.005 * (time - entity.times[0]), entity.step / 2);
  entity.fullRange = [entity.times[0] - padding, time + padding];
  // The length of the shortest ISO prefix that loses no digit of any time.
  const lengths = state.timeline.hasDates ? [[DAY, 10], [MINUTE, 16], [SECOND, 19], [1, 23]] : [[1, Infinity]];
  [entity.timeUnit, entity.timeLength] = lengths.find(([unit]) => entity.times.every((each) => each % unit === 0));
}

async function redraw() {
  await drawChart();
  showSelection();
}

// Shifts [start, end] into the data's range, keeping its length where possible.
function setRange(start, end) {
  const [first, last] = state.entity.fullRange;
  const length = Math.min(Math.max(end - start, state.entity.step), last - first);
  const clamped = Math.min(Math.max(start, first), last - length);
  state.range = [clamped, clamped + length];
  return redraw();
}

function centerRange(time, length) {
  return setRange(time - length / 2, time + length / 2);
}

function isInRange(time) {
  return state.range[0] <= time && time <= state.range[1];
}

function findNearestRow(time) {
  const { times } = state.entity;
  let low = 0, high = times.length - 1;
  while (low < high) {
    const middle = (low + high) >> 1;
    if (time > (times[middle] + times[middle + 1]) / 2) low = middle + 1;
    else high = middle;
  }
  return low;
}

// Where rows are too dense to point at, a flag's marker under the pointer stands for its row.
function findPointedRow({ clientX, clientY }) {
  const box = chart.getBoundingClientRect(), area = measurePlotArea(), x = clientX - box.left;
  const pixelDuration = (state.range[1] - state.range[0]) / area.width;
  let row = findNearestRow(state.range[0] + Math.min(Math.max(x - area.left, 0), area.width) * pixelDuration);
  if (state.entity.step >= MIN_ROW_SPACING * pixelDuration) return row;
  let minDistance = MARKER_RADIUS;
  for (const marker of state.markers) {
    const distance = Math.hypot(convertTimeToPixel(state.entity.times[marker.row], area) - x, marker.y - (clientY - box.top));
    if (distance < minDistance) [row, minDistance] = [marker.row, distance];
  }
  return row;
}

function describeRow(row) {
  const { entity, timeline } = state, time = entity.times[row];
  const lines = state.signalIndices.map((index) => `${timeline.signalNames[index]}: ${formatNumber(entity.signals[index][row])}`);
  if (entity.scores[row] !== null) lines.push(`score ${entity.scores[row]}${entity.pValues[row] ? `, p-value ${entity.pValues[row]}` : ""}`);
  for (const [label, spans] of [["alert:", entity.alerts], ["known event", entity.events]]) {
    lines.push(...spans.filter((span) => span.start <= time && time <= span.end).map((span) => `${label} ${span.name}`));
  }
  if (row === selection.row && time !== selection.time) lines.push("This is the nearest row that is drawn.");
  return lines;
}

function showDetails(row) {
  const { entity } = state, isFlagged = row in entity.reasons;
  const outcome = isFlagged ? "flagged" : entity.scores[row] !== null ? "not flagged" : "not scored";
  tooltip.replaceChildren(
    createElement("p", `${state.timeline.hasDates ? "" : "Row "}${formatRowTime(row)}: ${outcome}`, { className: isFlagged ? "flagged" : "strong" }),
    ...(entity.reasons[row] ? [createElement("p", entity.reasons[row])] : []),
    ...describeRow(row).map((line) => createElement("p", line, { className: "small" })),
  );
  tooltip.hidden = false;
  const x = convertTimeToPixel(entity.times[row]);
  tooltip.style.setProperty("--left", `${Math.max(x > getChartWidth() / 2 ? x - tooltip.offsetWidth - 24 : x + 24, 0)}px`);
}

function showSelection() {
  const marker = document.getElementById("selection"), { row } = selection;
  marker.hidden = tooltip.hidden = row === null || !isInRange(state.entity.times[row]);
  cursor.hidden = true;
  if (marker.hidden) return;
  marker.style.left = `${convertTimeToPixel(state.entity.times[row])}px`;
  showDetails(row);
}

// Selects `row`, or none for null, and scrolls the range to it.
function selectRow(row, time = state.entity.times[row]) {
  Object.assign(selection, { row, time });
  if (document.activeElement !== dateInput) dateInput.value = row === null ? dateInput.max : formatRowTime(row).replace(" ", "T");
  if (row === null || isInRange(state.entity.times[row])) showSelection();
  else centerRange(state.entity.times[row], state.range[1] - state.range[0]);
}

// Selects the row at `time`, and zooms to the rows around it and around [start, end].
function zoomToTime(time, start = time, end = time) {
  const margin = Math.max(CONTEXT_ROWS * state.entity.step, (end - start) / 2), row = findNearestRow(time);
  const rowTime = state.entity.times[row];
  setRange(Math.min(start, rowTime) - margin, Math.max(end, rowTime) + margin);
  selectRow(row, time);
}

function selectAdjacentFlag(direction) {
  const { flagged } = state.entity, current = selection.row;
  const row = direction > 0 ? flagged.find((each) => each > (current ?? -1)) : flagged.findLast((each) => each < (current ?? Infinity));
  if (row !== undefined) selectRow(row);
}

function handleKey(event) {
  const lastRow = state.entity.times.length - 1, direction = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
  const targets = { Home: 0, End: lastRow, Escape: null };
  if (event.altKey || event.ctrlKey || event.metaKey || !(direction || event.key in targets)) return;
  event.preventDefault();
  if (!direction) selectRow(targets[event.key]);
  else if (event.shiftKey) selectAdjacentFlag(direction);
  else if (selection.row === null) selectRow(findNearestRow(state.range[direction > 0 ? 0 : 1]));
  else selectRow(Math.min(Math.max(selection.row + direction, 0), lastRow));
}

function createRangeButtons() {
  const { fullRange, step } = state.entity;
  const spans = (state.timeline.hasDates ? RANGES : ROW_RANGES)
    .filter(([, span]) => span >= 15 * step && 1.5 * span <= fullRange[1] - fullRange[0]).slice(-3);
  const shiftRange = (fraction) => setRange(...state.range.map((time) => time + fraction * (state.range[1] - state.range[0])));
  const setSpan = (span) => centerRange(selection.row === null ? state.range[1] - span / 2 : state.entity.times[selection.row], span);
  const actions = [
    ["‹", () => shiftRange(-0.7), "Earlier"],
    ["›", () => shiftRange(0.7), "Later"],
    ...spans.map(([label, span]) => [label, () => setSpan(span), `Show ${label}`]),
    ["All", () => setRange(...fullRange), "Show all"],
  ];
  document.getElementById("ranges").replaceChildren(
    ...actions.map(([label, onclick, title]) => createElement("button", label, { type: "button", onclick, title })));
}

function selectEntity(entity) {
  const isZoomed = state.range && state.range[1] - state.range[0] < state.entity.fullRange[1] - state.entity.fullRange[0];
  state.entity = entity;
  if (!entity.times) prepareEntity(entity);
  document.querySelector("#timeline h2").textContent = entity.name ? `Timeline of ${entity.name}` : "Timeline";
  const help = isTouchScreen ? "Tap a row for its details." : "Drag to zoom, double-click to reset. Click a row, then use ← →, or Shift and ← → for flags.";
  const thinning = ` Drawn from ${formatCount(entity.times.length)} of ${formatCount(entity.rowCount)} rows, keeping the extremes of each interval.`;
  document.getElementById("chart-help").textContent = help + (entity.times.length < entity.rowCount ? thinning : "");
  dateInput.type = !state.timeline.hasDates ? "number" : entity.timeUnit === DAY ? "date" : "datetime-local";
  dateInput.step = dateInput.type === "datetime-local" ? entity.timeUnit / SECOND : 1;
  [dateInput.min, dateInput.max] = [0, entity.times.length - 1].map((row) => formatRowTime(row).replace(" ", "T"));
  createRangeButtons();
  const { row, time } = selection;
  selection.row = null;
  const drawn = setRange(...(isZoomed ? state.range : entity.fullRange));
  selectRow(row === null ? null : findNearestRow(time), time);
  return drawn;
}

// With all entities picked, the timeline shows the first, which is the most abnormal now.
async function followView() {
  const { entities } = state.timeline, entity = entities.find((each) => each.name === view.entity) ?? entities[0];
  const drawn = entity === state.entity || selectEntity(entity), time = parseTime(view.date);
  if (view.date !== selection.date) {
    selection.date = view.date;
    if (Number.isFinite(time)) zoomToTime(time);
    else selectRow(null);
  }
  await drawn;
}

function createSignalToggles() {
  const names = state.timeline.signalNames;
  const boxes = names.map((_, index) => createElement("input", "", { type: "checkbox", checked: index < DEFAULT_SIGNAL_COUNT }));
  const readSelection = () => (state.signalIndices = boxes.flatMap((box, index) => (box.checked ? [index] : [])));
  readSelection();
  if (names.length < 2) return;
  boxes.forEach((box, index) => {
    box.addEventListener("change", () => readSelection() && redraw());
    const label = document.getElementById("signals").appendChild(createElement("label", ` ${names[index]}`));
    label.prepend(box);
  });
}

// Turns each table row's first date into a link that selects it, or the peak that follows it.
function linkTableRows() {
  for (const table of document.querySelectorAll(":is(#alerts, #entities, #episodes, #anomalies, #events) table")) {
    const names = getColumnNames(table);
    for (const row of table.tBodies[0].rows) {
      const cells = Object.fromEntries(names.map((name, index) => [name, row.cells[index]]));
      const first = cells.date ?? cells.start ?? cells.input_row ?? cells.row, entity = cells.entity?.textContent ?? "";
      if (!first?.textContent || (entity && !entityNames.has(entity))) continue;
      const period = { start: first.textContent, end: cells.end?.textContent || first.textContent, entity };
      for (const cell of [first, cells.peak].filter((each) => each?.textContent)) {
        const link = createElement("a", cell.textContent, { href: "#timeline" });
        Object.assign(link.dataset, { ...period, date: cell.textContent });
        cell.replaceChildren(link);
      }
    }
  }
}

function followLink(event) {
  const link = event.target.closest("a[data-date]");
  if (!link) return;
  event.preventDefault();
  const { entity, date, start, end } = link.dataset;
  changeView({ entity: entity || view.entity, date });
  zoomToTime(...[date, start, end].map(parseTime));
  document.getElementById("timeline").scrollIntoView();
  chart.focus({ preventScroll: true });
}

// While a year is typed digit by digit, the date is out of range.
function followDateInput() {
  const { rangeUnderflow, rangeOverflow } = dateInput.validity;
  if (dateInput.value && !rangeUnderflow && !rangeOverflow) zoomToTime(parseTime(dateInput.value));
}

function listenToPointer() {
  let pressed = null;
  chart.addEventListener("pointerdown", (event) => (pressed = event));
  // Plotly covers the page while a button is down, so the release is not the chart's event.
  document.addEventListener("pointerup", (event) => {
    const isClick = pressed && Math.hypot(event.clientX - pressed.clientX, event.clientY - pressed.clientY) < MAX_CLICK_MOVEMENT;
    pressed = null;
    if (!isClick) return;
    chart.focus({ preventScroll: true });
    selectRow(findPointedRow(event));
  });
  chart.addEventListener("pointermove", (event) => {
    if (event.pointerType === "touch" || event.buttons) return;
    const row = findPointedRow(event);
    cursor.hidden = false;
    cursor.style.left = `${convertTimeToPixel(state.entity.times[row])}px`;
    showDetails(row);
  });
  chart.addEventListener("pointerleave", showSelection);
  chart.on("plotly_relayout", (update) => {
    if ("xaxis.range[0]" in update) setRange(parseTime(update["xaxis.range[0]"]), parseTime(update["xaxis.range[1]"]));
  });
  // A tap is a touch and an emulated click, which Plotly counts as a double click.
  if (!isTouchScreen) chart.on("plotly_doubleclick", () => setRange(...state.entity.fullRange));
}

async function initializeTimeline() {
  state.timeline = await decodeTimeline(chart.dataset.timeline);
  createSignalToggles();
  await followView();
  listenToPointer();
  chart.addEventListener("keydown", handleKey);
  dateInput.addEventListener("change", followDateInput);
  dateInput.addEventListener("keydown", ({ key }) => key === "Enter" && followDateInput());
  document.getElementById("previous-flag").addEventListener("click", () => selectAdjacentFlag(-1));
  document.getElementById("next-flag").addEventListener("click", () => selectAdjacentFlag(1));
  document.addEventListener("viewchange", followView);
  document.addEventListener("click", followLink);
  for (const type of ["beforeprint", "afterprint"]) {
    addEventListener(type, () => {
      state.isPrinting = type === "beforeprint";
      drawChart();
      showSelection();
    });
  }
  new ResizeObserver(() => chart.layout.width !== getChartWidth() && redraw()).observe(chart);
  linkTableRows();
  chart.dataset.ready = "";
}

initializeTimeline();
