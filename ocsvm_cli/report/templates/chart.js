// Drawing the timeline. Its data comes from timeline.py.
// Times are milliseconds on the file's own clock, formatted as UTC; without dates, row numbers.
"use strict";

const SECOND = 1000, MINUTE = 60 * SECOND, HOUR = 60 * MINUTE, DAY = 24 * HOUR;
const MAX_EVENT_LABELS = 8, TITLE_HEIGHT = 24, AXIS_HEIGHT = 42, LEFT_MARGIN = 50, PRINT_WIDTH = 680;
const BLUE = "#0072B2", VERMILION = "#D55E00", GRAY = "#555c64";

const chart = document.getElementById("chart");
const isTouchScreen = matchMedia("(pointer: coarse)").matches;
// `markers` has the row and the y, in pixels from the chart's top, of each flag that is drawn.
const state = { timeline: null, entity: null, signalIndices: [], range: null, markers: [], isPrinting: false };

// Plotly interprets HTML tags in labels.
const escapeLabel = (text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
const truncateText = (text, length) => (text.length > length ? `${text.slice(0, length - 1)}…` : text);
const formatAxisTime = (time) => (state.timeline.hasDates ? new Date(time).toISOString().slice(0, -1).replace("T", " ") : time);
// A chart that is not laid out, as in a hidden frame, has no width of its own.
const getChartWidth = () => (!state.isPrinting && chart.clientWidth) || PRINT_WIDTH;

// A score is drawn at asinh(score / scoreWidth), on a linear axis.
function listPanels() {
  const { entity, timeline } = state;
  const signals = state.signalIndices.map((index, position) => ({
    title: timeline.signalNames[index],
    values: entity.signals[index],
    flagged: entity.signalFlags[index],
    height: position ? 80 : state.signalIndices.length > 1 ? 150 : 220,
    isLogarithmic: entity.isLogarithmic[index],
  }));
  const [values, smoothed] = [entity.scores, entity.smoothedScores]
    .map((scores) => scores.map((score) => (score === null ? null : Math.asinh(score / entity.scoreWidth))));
  return [...signals, { title: "Anomaly score", values, smoothed, flagged: entity.flagged, height: signals.length ? 110 : 240, isScore: true }];
}

function buildValueAxis(panel) {
  const { times, scoreWidth } = state.entity;
  let low = Infinity, high = -Infinity;
  for (const values of [panel.values, panel.smoothed ?? []]) {
    values.forEach((value, index) => {
      if (value === null || times[index] < state.range[0] || times[index] > state.range[1]) return;
      [low, high] = [Math.min(low, value), Math.max(high, value)];
    });
  }
  if (low > high) [low, high] = [0, 1];
  const isLogarithmic = panel.isLogarithmic && low > 0 && high > 8 * low;
  if (isLogarithmic) [low, high] = [Math.log10(low), Math.log10(high)];
  const padding = 0.08 * (high - low) || 0.01 * Math.abs(high) || 1;
  const axis = { range: [low - padding, high + padding], type: "linear", fixedrange: true, zeroline: false,
    gridcolor: "#e8eaed", nticks: 5, exponentformat: "B", automargin: true };
  if (isLogarithmic || (panel.isScore && high > 3)) {
    const [first, last] = isLogarithmic ? [low, high] : [Math.log10(scoreWidth) + 0.3, Math.log10(scoreWidth * Math.sinh(high))];
    let ticks = [];
    for (let power = Math.floor(first); power <= last; power++) {
      for (const digit of isLogarithmic && last - first < 2.5 ? [1, 2, 5] : [1]) ticks.push(Number(`${digit}e${power}`));
    }
    if (!isLogarithmic) ticks = [0, ...ticks.filter((tick) => tick >= 10 ** first)];
    ticks = ticks.filter((_, index) => index % Math.ceil((ticks.length * 16) / panel.height) === 0);
    axis.type = isLogarithmic ? "log" : "linear";
    return { ...axis, ...buildTicks(ticks, isLogarithmic ? (tick) => tick : (tick) => Math.asinh(tick / scoreWidth)) };
  }
  if (!panel.isScore) return axis;
  const largest = Number((scoreWidth * Math.sinh(high)).toPrecision(1));
  return { ...axis, ...buildTicks([0, largest / 2, largest], (tick) => Math.asinh(tick / scoreWidth)) };
}

function buildTicks(ticks, getPosition) {
  const formatTick = (tick) => (tick >= 1e12 ? tick.toExponential(0) : tick.toLocaleString("en", { notation: "compact", maximumSignificantDigits: 2 }));
  return { tickvals: ticks.map(getPosition), ticktext: ticks.map(formatTick) };
}

// One filled path for all intervals: a layout shape for each is slow to redraw.
function buildBands(intervals, color, bottom = 0, top = 1) {
  const margin = state.entity.step / 2;
  const corners = intervals.filter(([start, end]) => end >= state.range[0] && start <= state.range[1])
    .map(([start, end]) => [Math.max(start - margin, state.range[0]), Math.min(end + margin, state.range[1])]);
  const minWidth = (state.range[1] - state.range[0]) / getChartWidth();
  const path = corners.map(([start, end]) => {
    const [left, right] = [start, Math.max(end, start + minWidth)].map((time) => String(formatAxisTime(time)).replace(" ", "_"));
    return `M${left},${bottom}L${right},${bottom}L${right},${top}L${left},${top}Z`;
  });
  if (!path.length) return [];
  return [{ type: "path", path: path.join(""), xref: "x", yref: "paper", fillcolor: color, fillrule: "nonzero", line: { width: 0 }, layer: "below" }];
}

function buildEventLabels() {
  const [start, end] = state.range;
  const visible = state.entity.events.filter((event) => event.name && event.end >= start && event.start <= end);
  return (visible.length > MAX_EVENT_LABELS ? [] : visible).map((event) => ({
    text: escapeLabel(truncateText(event.name, 24)), x: formatAxisTime(Math.max(event.start, start)), y: 1, yref: "paper",
    xanchor: "left", yanchor: "top", textangle: 90, showarrow: false, bgcolor: "#ffffffc0", font: { color: "#006b4e", size: 12 },
  }));
}

// Returns the one of `rows` with the highest score in each pixel column of the visible range.
function selectVisibleRows(rows, pixelDuration) {
  const { times, scores } = state.entity, rowByPixel = new Map();
  for (const row of rows) {
    if (times[row] < state.range[0] || times[row] > state.range[1]) continue;
    const pixel = Math.floor(times[row] / pixelDuration), other = rowByPixel.get(pixel);
    if (other === undefined || scores[row] > scores[other]) rowByPixel.set(pixel, row);
  }
  return [...rowByPixel.values()];
}

function buildShapes(pixelDuration, plotHeight) {
  const { entity } = state, listIntervals = (spans) => spans.map((span) => [span.start, span.end]);
  // An episode narrower than two pixels is marked by its flags alone.
  const episodes = entity.episodes.filter(([start, end]) => end - start + entity.step >= 2 * pixelDuration);
  return [
    ...buildBands(episodes, "#E69F0040"),
    ...buildBands(listIntervals(entity.events), "#009E7350"),
    ...buildBands(entity.labels, "#CC79A7", 0, 6 / plotHeight),
    ...buildBands(listIntervals(entity.alerts), "#8f2d00", 1 - 6 / plotHeight, 1),
  ];
}

function buildPanelTraces(panel, flagged, yaxis) {
  const x = state.entity.axisTimes, line = { x, yaxis, mode: "lines" };
  const size = flagged.length > getChartWidth() / 8 ? 3.5 : 6;
  // A value between two missing ones, as in a sparse sensor, is on no line.
  const isolated = panel.values.flatMap((value, row, all) => (value !== null && (all[row - 1] ?? all[row + 1] ?? null) === null ? [row] : []));
  const buildMarkers = (rows, marker) => ({ x: rows.map((row) => x[row]), y: rows.map((row) => panel.values[row]), yaxis, mode: "markers", marker });
  return [
    { ...line, y: panel.values, line: { color: !panel.isScore ? BLUE : panel.smoothed.length ? "#8c939b" : GRAY, width: 1 } },
    ...(panel.smoothed?.length ? [{ ...line, y: panel.smoothed, line: { color: "#1a1a1a", width: 1 } }] : []),
    buildMarkers(selectVisibleRows(isolated, (state.range[1] - state.range[0]) / getChartWidth()), { color: panel.isScore ? GRAY : BLUE, size: 3 }),
    buildMarkers(flagged, { color: VERMILION, size }),
  ];
}

function drawChart() {
  const panels = listPanels(), width = getChartWidth(), traces = [];
  const plotHeight = panels.reduce((sum, panel) => sum + panel.height + TITLE_HEIGHT, -TITLE_HEIGHT);
  const pixelDuration = (state.range[1] - state.range[0]) / width;
  const layout = {
    width, height: plotHeight + TITLE_HEIGHT + AXIS_HEIGHT,
    margin: { l: LEFT_MARGIN, r: 8, t: TITLE_HEIGHT, b: AXIS_HEIGHT },
    font: { family: "system-ui, sans-serif", size: 12, color: GRAY },
    showlegend: false, hovermode: false, dragmode: isTouchScreen ? false : "zoom",
    xaxis: { range: state.range.map(formatAxisTime), anchor: `y${panels.length > 1 ? panels.length : ""}`, gridcolor: "#e8eaed", tickangle: 0,
      ...(state.timeline.hasDates ? { type: "date" } : { type: "linear", zeroline: false, tickformat: ",d", title: { text: "row", standoff: 0 } }) },
    shapes: buildShapes(pixelDuration, plotHeight),
    annotations: buildEventLabels(),
  };
  state.markers = [];
  let top = 1;
  panels.forEach((panel, index) => {
    const suffix = index ? index + 1 : "", bottom = Math.max(top - panel.height / plotHeight, 0);
    const axis = buildValueAxis(panel), flagged = selectVisibleRows(panel.flagged, pixelDuration);
    layout[`yaxis${suffix}`] = { ...axis, domain: [bottom, top] };
    layout.annotations.push({ text: escapeLabel(truncateText(panel.title, Math.floor(width / 9))), x: 0, y: top, xref: "paper", yref: "paper",
      xanchor: "left", yanchor: "bottom", showarrow: false, font: { color: "#1a1a1a", size: 13, weight: 600 } });
    traces.push(...buildPanelTraces(panel, flagged, `y${suffix}`));
    for (const row of flagged) {
      const value = axis.type === "log" ? Math.log10(panel.values[row]) : panel.values[row];
      const depth = (axis.range[1] - value) / (axis.range[1] - axis.range[0]);
      state.markers.push({ row, y: TITLE_HEIGHT + (1 - top) * plotHeight + depth * panel.height });
    }
    top = bottom - TITLE_HEIGHT / plotHeight;
  });
  return Plotly.react(chart, traces, layout, { displayModeBar: false, typesetMath: false, showTips: false, doubleClick: false });
}

// Returns the left edge and the width of the plot area, in pixels within the chart.
function measurePlotArea() {
  const { x, width } = chart.querySelector(".nsewdrag").getBBox();
  return { left: x, width };
}

function convertTimeToPixel(time, { left, width } = measurePlotArea()) {
  return left + (width * (time - state.range[0])) / (state.range[1] - state.range[0]);
}
