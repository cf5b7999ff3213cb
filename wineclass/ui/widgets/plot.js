// plotly.js is loaded once per tab: by the page's script tag, or else from the kernel.
function loadPlotly(model) {
  const loading = (window.wineclassPlotly ??= { ...Promise.withResolvers(), requestTime: -Infinity });
  if (window.Plotly) loading.resolve();
  // Repeat the request after 5 s, because the card that sent it may have been closed.
  else if (performance.now() - loading.requestTime > 5000) {
    loading.requestTime = performance.now();
    const tag = document.getElementById("wineclass-plotly");
    if (tag) tag.addEventListener("load", loading.resolve);
    else model.send({ event: "plotly" });
  }
  return loading.promise;
}

const isEqual = (left, right) => JSON.stringify(left) === JSON.stringify(right);

// A transition restyles the markers of a scatter trace, but not bars or the legend.
function getFixedStyle({ x, y, z, text, customdata, meta, marker, ...style }, layout) {
  const isInLegend = layout.showlegend && style.showlegend !== false;
  return [style, style.type === "scatter" && !isInLegend ? null : marker];
}

// Whether the axes and the legend can stay as they are. Plotly cannot animate other trace types.
function canUpdateTraces(previous, { data, layout }) {
  return previous?.data.length === data.length && layout.xaxis?.range && layout.yaxis?.range
    && isEqual(previous.layout, layout)
    && data.every((trace, index) => ["scatter", "bar"].includes(trace.type)
      && isEqual(getFixedStyle(trace, layout), getFixedStyle(previous.data[index], layout)));
}

// A transition of no duration draws the traces and nothing else.
const TRACES_ONLY = { mode: "immediate", transition: { duration: 0 }, frame: { duration: 0, redraw: false } };

// Returns the traces from the first changed one to the last. A transition moves the traces that it
// is given next to each other, and erases the others unless they are scatter traces.
function selectChangedTraces(previousData, data) {
  const isAllScatter = data.every(({ type }) => type === "scatter");
  const changes = data.map((trace, index) => !isAllScatter || !isEqual(trace, previousData[index]));
  const traces = [...data.keys()].slice(changes.indexOf(true), changes.lastIndexOf(true) + 1);
  return { traces, data: traces.map((index) => data[index]) };
}

// Returns a function that draws a figure, and does as little as its changes allow.
function createPlotUpdater(plot) {
  let drawn = null;
  return (data, layout) => {
    const [previous, figure] = [drawn, { data, layout }];
    drawn = structuredClone(figure); // plotly changes the objects that it is given
    if (isEqual(previous, figure)) return;
    if (canUpdateTraces(previous, figure)) return Plotly.animate(plot, selectChangedTraces(previous.data, data), TRACES_ONLY);
    return Plotly.react(plot, data, layout, { displayModeBar: false, typesetMath: false });
  };
}

const MIN_RANGE_PIXELS = 3;
const MIN_TOUCH_DRAG_PIXELS = 10;
const DRAG_INTERVAL_MS = 80;

// Returns the first axes, which must be linear: their ranges, and the pixels of their two ends.
// The figures' margins are fixed, and plotly writes an automatic range into the layout.
function getAxes({ layout: { margin, width, height, xaxis, yaxis } }) {
  const locateAxis = ({ range, domain = [0, 1] }, start, end) => ({ range, pixels: domain.map((fraction) => start + fraction * (end - start)) });
  return [locateAxis(xaxis, margin.l, width - margin.r), locateAxis(yaxis, height - margin.b, margin.t)];
}

const getFraction = (value, [start, end]) => (value - start) / (end - start);
const interpolate = (fraction, [start, end]) => start + fraction * (end - start);

// Handles the `pointer` modes of Card.show_chart. Returns a function that redraws the marker.
function attachPointer(model, plot, marker, getContent) {
  let start = null; // the position of the press
  let isDragging = false;
  let sendTime = -Infinity;
  function getPosition({ clientX, clientY }) {
    const { left, top } = plot.getBoundingClientRect();
    const axes = getAxes(plot);
    const fractions = [clientX - left, clientY - top].map((pixel, index) => getFraction(pixel, axes[index].pixels));
    const [x, y] = fractions.map((fraction, index) => interpolate(Math.min(Math.max(fraction, 0), 1), axes[index].range));
    return { x, y, clientX, clientY, isInside: fractions.every((fraction) => fraction >= 0 && fraction <= 1) };
  }
  function drawMarker(from, to = from) {
    if ((marker.hidden = from == null)) return;
    const [xaxis, { pixels: [bottom, top] }] = getAxes(plot);
    const [left, right] = [from, to].map((x) => interpolate(getFraction(x, xaxis.range), xaxis.pixels)).sort((a, b) => a - b);
    const box = { left, width: right - left, top, height: bottom - top };
    for (const [name, pixels] of Object.entries(box)) marker.style[name] = `${pixels}px`;
  }
  function continueDrag(event) {
    const { x, clientX, clientY } = getPosition(event);
    // A touch may be the start of a scroll, which must change nothing.
    const isHorizontal = Math.abs(clientX - start.clientX) > Math.max(MIN_TOUCH_DRAG_PIXELS, Math.abs(clientY - start.clientY));
    if (!(isDragging ||= event.pointerType !== "touch" || isHorizontal)) return;
    if (getContent().pointer === "range") drawMarker(start.x, x);
    if (getContent().pointer !== "threshold") return;
    drawMarker(x);
    if (performance.now() - sendTime < DRAG_INTERVAL_MS) return;
    sendTime = performance.now();
    model.send({ event: "click", x });
  }
  plot.addEventListener("pointerdown", (event) => {
    if (!getContent().pointer || !plot.layout || event.button || !getPosition(event).isInside) return;
    event.preventDefault(); // suppresses the mouse events that start plotly's own drag
    plot.setPointerCapture(event.pointerId);
    start = getPosition(event);
    continueDrag(event);
  });
  plot.addEventListener("pointermove", (event) => start && continueDrag(event));
  plot.addEventListener("pointerup", (event) => {
    if (!start) return;
    const { x, y, clientX } = getPosition(event);
    const isRange = x !== start.x && Math.abs(clientX - start.clientX) > MIN_RANGE_PIXELS;
    const range = isRange && { low: Math.min(x, start.x), high: Math.max(x, start.x) };
    const details = { point: { x, y }, threshold: { x }, range }[getContent().pointer];
    if (details) model.send({ event: "click", ...details });
  });
  plot.addEventListener("lostpointercapture", () => {
    [start, isDragging] = [null, false];
    drawMarker(getContent().threshold);
  });
  return () => start || drawMarker(getContent().threshold);
}
