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

// Whether the axes and the legend can stay as they are.
function canUpdateTraces(previous, { data, layout }) {
  const getFixedLayout = ({ coloraxis, ...others }) => others;
  return previous?.data.length === data.length && layout.xaxis?.range && layout.yaxis?.range
    && isEqual(getFixedLayout(previous.layout), getFixedLayout(layout))
    && data.every((trace, index) => ["scatter", "bar", "heatmap"].includes(trace.type)
      && isEqual(getFixedStyle(trace, layout), getFixedStyle(previous.data[index], layout)));
}

// A transition of no duration draws the traces and nothing else.
function updateTraces(plot, previous, { data, layout }) {
  if (!isEqual(layout.coloraxis, previous.layout.coloraxis)) {
    plot.layout.coloraxis = layout.coloraxis;
    Plotly.relayout(plot, "coloraxis.colorbar.tickprefix", ""); // redraws only the color bar
  }
  // A transition erases the traces whose type lacks this flag, although a heatmap draws correctly.
  for (const trace of plot._fullData) if (trace.type === "heatmap") trace._module.animatable = true;
  // It also erases the traces that it is not given, unless they are scatter traces.
  const isAllScatter = data.every(({ type }) => type === "scatter");
  const traces = [...data.keys()].filter((index) => !isAllScatter || !isEqual(data[index], previous.data[index]));
  // Those that it draws are moved next to each other, which would change what covers what.
  const layer = plot.querySelector(".scatterlayer");
  const groups = [...(layer?.children ?? [])];
  plot.once("plotly_transitioning", () => queueMicrotask(() => arrangeChildren(layer, groups)));
  const options = { mode: "immediate", transition: { duration: 0 }, frame: { duration: 0, redraw: false } };
  return Plotly.animate(plot, { traces, data: traces.map((index) => data[index]) }, options);
}

// Returns a function that draws a figure, and does as little as its changes allow.
function createPlotUpdater(plot) {
  let drawn = null;
  return (data, layout) => {
    const [previous, figure] = [drawn, { data, layout }];
    drawn = structuredClone(figure); // plotly changes the objects that it is given
    if (isEqual(previous, figure)) return;
    if (canUpdateTraces(previous, figure)) return updateTraces(plot, previous, figure);
    return Plotly.react(plot, data, layout, { displayModeBar: false, typesetMath: false });
  };
}

// Handles the `pointer` modes of Card.show_chart. Returns a function that redraws the marker.
function attachPointer(model, plot, marker, getContent) {
  let startX = null;
  let sendTime = -Infinity;
  function getPosition({ clientX, clientY }) {
    const { xaxis, yaxis } = plot._fullLayout;
    const { left, top } = plot.getBoundingClientRect();
    const pixels = [[xaxis, clientX - left - xaxis._offset], [yaxis, clientY - top - yaxis._offset]];
    const [x, y] = pixels.map(([axis, pixel]) => axis.p2c(Math.min(Math.max(pixel, 0), axis._length)));
    return { x, y, isInside: pixels.every(([axis, pixel]) => pixel >= 0 && pixel <= axis._length) };
  }
  function drawMarker(from, to = from) {
    if ((marker.hidden = from == null)) return;
    const { xaxis, yaxis } = plot._fullLayout;
    const [left, right] = [xaxis.c2p(from), xaxis.c2p(to)].sort((a, b) => a - b);
    const box = { left: xaxis._offset + left, width: right - left, top: yaxis._offset, height: yaxis._length };
    for (const [name, pixels] of Object.entries(box)) marker.style[name] = `${pixels}px`;
  }
  function drawDrag(x) {
    if (getContent().pointer === "range") drawMarker(startX, x);
    if (getContent().pointer !== "threshold") return;
    drawMarker(x);
    if (performance.now() - sendTime < 80) return;
    sendTime = performance.now();
    model.send({ event: "click", x });
  }
  plot.addEventListener("pointerdown", (event) => {
    if (!getContent().pointer || event.button || !getPosition(event).isInside) return;
    event.preventDefault(); // suppresses the mouse events that start plotly's own drag
    plot.setPointerCapture(event.pointerId);
    drawDrag((startX = getPosition(event).x));
  });
  plot.addEventListener("pointermove", (event) => startX !== null && drawDrag(getPosition(event).x));
  plot.addEventListener("pointerup", (event) => {
    if (startX === null) return;
    const { x, y } = getPosition(event);
    const range = Math.abs(plot._fullLayout.xaxis.c2p(x) - plot._fullLayout.xaxis.c2p(startX)) > 3 && { low: Math.min(x, startX), high: Math.max(x, startX) };
    const details = { point: { x, y }, threshold: { x }, range }[getContent().pointer];
    if (details) model.send({ event: "click", ...details });
  });
  plot.addEventListener("lostpointercapture", () => {
    startX = null;
    drawMarker(getContent().threshold);
  });
  return () => startX === null && drawMarker(getContent().threshold);
}
