// Scales a confusion matrix's fonts to the size of its cells.
function scaleFonts({ data, layout }, { width, height }) {
  const { margin, xaxis, yaxis, meta } = layout;
  const cellWidth = (width - margin.l - margin.r) / meta.cells;
  const getCellHeight = () => (height - margin.t - margin.b) / meta.cells;
  if (xaxis.tickangle ? Math.min(cellWidth, getCellHeight()) < 20 : cellWidth < meta.nameWidth) {
    // The columns keep only their colored dots, since the rows name the classes in the same order.
    Object.assign(xaxis, { tickangle: 0, ticktext: meta.shortNames });
    margin.b = 38;
  }
  data[1].textfont.size = Math.max(5, Math.min(18, cellWidth / 2.9, getCellHeight() * 0.8));
  xaxis.tickfont.size = yaxis.tickfont.size = Math.max(5, Math.min(11, getCellHeight() * 0.9));
}

const getRowHeight = ({ margin, yaxis }, height) => (height - margin.t - margin.b) / yaxis.tickvals.length;

// Removes the column names of heatmaps if they, or the rows' equal names, would overlap.
function hideCrowdedTicks({ layout }, { width, height }) {
  const columnWidth = (width - layout.margin.l - layout.margin.r) / layout.meta.columnNames;
  if (Math.min(columnWidth, getRowHeight(layout, height)) >= 11) return;
  for (const name in layout) if (name.startsWith("xaxis")) layout[name].showticklabels = false;
  layout.margin.b = 10;
}

// Shrinks the names of rows, and the labels of their bars, if they would overlap.
function shrinkRowLabels({ data, layout }, { height }) {
  const size = Math.max(6, Math.floor(getRowHeight(layout, height)));
  if (size >= (layout.yaxis.tickfont?.size ?? layout.font.size)) return;
  layout.yaxis.tickfont = { size };
  for (const trace of data) if (trace.type === "bar") trace.textfont = { size };
}

// Adapts a figure, in place, to the pixels that it has.
function fitToSize(figure, size) {
  if (figure.layout.meta?.cells) scaleFonts(figure, size);
  if (figure.layout.meta?.columnNames) hideCrowdedTicks(figure, size);
  if (figure.layout.yaxis?.tickvals) shrinkRowLabels(figure, size);
  return figure;
}
