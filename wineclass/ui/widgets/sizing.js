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
  data[1].textfont.size = Math.max(5, Math.min(18, cellWidth / 3.5, getCellHeight() * 0.8));
  xaxis.tickfont.size = yaxis.tickfont.size = Math.max(5, Math.min(11, getCellHeight() * 0.9));
}

const getRowHeight = ({ margin, yaxis }, height) => (height - margin.t - margin.b) / yaxis.tickvals.length;

// Shortens the column names of heatmaps and stands them upright, if they or the rows' names would
// overlap. Where the columns are narrower than a line of text, every second or third is named.
function shortenColumnNames({ layout }, { width, height }) {
  const { margin, meta, xaxis } = layout;
  const columnWidth = (width - margin.l - margin.r) / meta.heatmapCount / xaxis.tickvals.length;
  if (Math.min(columnWidth / 1.3, getRowHeight(layout, height)) >= 11) return;
  const tickvals = xaxis.tickvals.filter((_, index) => index % Math.ceil(10.5 / Math.max(columnWidth, 1)) === 0);
  const ticks = { tickvals, ticktext: tickvals.map((index) => meta.shortNames[index]), tickangle: -90 };
  for (const name in layout) if (name.startsWith("xaxis")) Object.assign(layout[name], ticks);
  margin.b = 72;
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
  if (figure.layout.meta?.heatmapCount) shortenColumnNames(figure, size);
  if (figure.layout.yaxis?.tickvals) shrinkRowLabels(figure, size);
  return figure;
}
