const MAX_UNWRAPPED_LENGTH = 30; // of a table's cell

// Returns a title, and the instruction that may end it, as in "Test rows: click a cell".
function splitTitle(title = "") {
  return title.split(/[:.] (?=(?:click|drag) )/i, 2);
}

function startCard(model) {
  model.on("plotly", ({ bytes }) => {
    if (window.Plotly) return; // another tab has asked for it
    const src = URL.createObjectURL(new Blob([bytes], { type: "text/javascript" }));
    document.head.append(createElement("script", { src, onload: window.wineclassPlotly.resolve }));
  });
  loadPlotly(model);
}

function createCell(content, ariaLabel, sendEdit) {
  if (typeof content === "boolean") {
    const onchange = (event) => sendEdit(event.target.checked);
    return createElement("input", { type: "checkbox", checked: content, ariaLabel, onchange });
  }
  if (content?.value === undefined) return content ?? "";
  const properties = { ariaLabel, onchange: ({ target }) => sendEdit(commitInput(target).value) };
  if (!content.options) return createElement("input", { type: "text", defaultValue: content.value, ...properties });
  const options = content.options.map((name) => new Option(name, name, false, name === content.value));
  return createElement("select", properties, ...options);
}

function createTable({ columns, numeric, rows, clickable, footer, severities, help }, model) {
  const getAlignment = (column) => ({ className: numeric[column] ? "wc-numeric" : "" });
  const lines = rows.map((cells, row) => {
    const line = createElement("tr", { className: severities[row] ? `wc-${severities[row]}` : "" }, ...cells.map((content, column) => {
      const sendEdit = (value) => model.send({ event: "edit", row, column: columns[column], value });
      const cell = createCell(content, `${columns[column]}: ${cells[0]}`, sendEdit);
      if (/^missing.values$/.test(columns[column])) return createElement("td", { className: "wc-truncated", title: cell }, cell);
      if (cell.length > MAX_UNWRAPPED_LENGTH && column) return createElement("td", { className: "wc-wrapped" }, cell);
      return createElement("td", getAlignment(column), ...(typeof cell === "string" && !column ? allowWrapping(cell) : [cell]));
    }));
    if (clickable) {
      line.tabIndex = 0;
      line.onclick = ({ target }) => target.closest("select, input") || model.send({ event: "click", row });
      line.onkeydown = (event) => event.key === "Enter" && line.click();
    }
    return line;
  });
  const headers = columns.map((name, column) => createElement("th", { ...getAlignment(column), ...(help[column] && { title: help[column] }) }, ...allowWrapping(name)));
  const className = rows[0]?.some((content) => content?.options) ? "wc-editable" : "";
  return createElement("table", { className }, createElement("caption", {}, footer),
    createElement("thead", {}, createElement("tr", {}, ...headers)), createElement("tbody", {}, ...lines));
}

function renderCard(model, el) {
  const { signal } = model;
  const title = createElement("h3");
  const plot = createElement("div", { className: "wc-plot" });
  const text = createElement("div", { className: "wc-scroll" });
  const marker = createElement("div", { className: "wc-marker", hidden: true });
  const body = createElement("div", { className: "wc-card-body" }, plot, marker, text);
  const getTitle = () => splitTitle(content.title)[0];
  const imageButtons = ["png", "svg"].map((format) =>
    createButton(format.toUpperCase(), `Download the chart as ${format.toUpperCase()}`, () =>
      downloadImage(model, getTitle(), JSON.parse(model.get("content")).figure, size, format)));
  const csvButton = createButton("CSV", "Download the numbers", () =>
    model.requestFile({ event: "csv" }, ({ bytes }) => saveFile(`${getExportName(model, getTitle())}.csv`, bytes)));
  const enlargeButton = createButton("↗", "Enlarge, or shrink again (Esc)", () => setEnlarged(!el.matches(".wc-enlarged")));
  function setEnlarged(isEnlarged) {
    if (isEnlarged === el.matches(".wc-enlarged")) return;
    enlargeButton.textContent = el.classList.toggle("wc-enlarged", isEnlarged) ? "×" : "↗";
  }
  document.addEventListener("keydown", ({ key }) => key === "Escape" && setEnlarged(false), { capture: true, signal });
  // The panel would hide a control that Tab reaches outside it.
  el.addEventListener("focusout", ({ relatedTarget }) => relatedTarget?.matches("button, input, select, tr") && !el.contains(relatedTarget) && setEnlarged(false));
  el.classList.add("wc-card");
  el.dataset.card = el.style.gridArea = model.get("name");
  el.append(createElement("header", {}, createElement("span", {}, csvButton, ...imageButtons, enlargeButton), title), body);

  let size = { width: 0, height: 0 };
  let isDrawing = false;
  let isOutdated = false;
  let hasClickListener = false;
  let content = {};
  const updatePlot = createPlotUpdater(plot);
  const drawThreshold = attachPointer(model, plot, marker, () => content);

  function showTable(table) {
    const focused = text.querySelector(":focus");
    if (focused && isBeingEdited(focused)) return focused.addEventListener("blur", scheduleDraw, { once: true });
    const { ariaLabel, rowIndex } = focused ?? {};
    text.replaceChildren(createTable(table, model));
    if (ariaLabel) text.querySelector(`[aria-label="${CSS.escape(ariaLabel)}"]`)?.focus();
    else if (rowIndex) text.firstChild.rows[rowIndex]?.focus();
  }

  async function draw() {
    const previousTitle = content.title;
    content = JSON.parse(model.get("content"));
    const [heading, instruction] = splitTitle(content.title);
    // An unchanged title is left alone, or else the whole grid would be laid out again.
    if (content.title !== previousTitle) title.replaceChildren(heading, " ", createElement("small", {}, instruction ?? ""));
    title.title = content.help ?? "";
    plot.dataset.pointer = content.pointer ?? "";
    if (!content.figure) marker.hidden = true;
    csvButton.hidden = !content.csv;
    for (const node of [plot, ...imageButtons]) node.hidden = !content.figure;
    text.hidden = !!content.figure;
    if (content.table) showTable(content.table);
    else if (content.lines) text.replaceChildren(...content.lines.map((line) => createElement("p", {}, line)));
    else if (size.width > 0 && size.height > 0) {
      if (!window.Plotly) return void loadPlotly(model).then(scheduleDraw);
      const { data, layout } = fitToSize(content.figure, size);
      await updatePlot(data, { ...layout, ...size });
      if (!hasClickListener) plot.on("plotly_click", ({ points: [{ curveNumber, x, y }] }) =>
        content.pointer || model.send({ event: "click", trace: curveNumber, x, y }));
      hasClickListener = true;
      drawThreshold();
    }
    el.dispatchEvent(new Event("wineclass-drawn", { bubbles: true }));
  }

  // An isolated change is drawn at once. Others wait for that draw and the next frame, so that a
  // dragged slider builds no backlog, and plotly never holds an older frame in its queue.
  async function scheduleDraw() {
    isOutdated = true;
    if (isDrawing) return;
    isDrawing = true;
    while (isOutdated && !signal.aborted) {
      isOutdated = false;
      await draw().catch(reportError);
      await new Promise(requestAnimationFrame);
    }
    isDrawing = false;
  }

  const observer = new ResizeObserver(([{ contentRect }]) => {
    size = { width: Math.floor(contentRect.width), height: Math.floor(contentRect.height) };
    if (size.width > 0) scheduleDraw();
  });
  observer.observe(body);
  model.on("redraw", scheduleDraw);
  model.observe(["content"], scheduleDraw);
  model.observe(["dimmed"], () => {
    const isDimmed = el.classList.toggle("wc-dimmed", !!model.get("dimmed"));
    for (const button of [csvButton, ...imageButtons]) button.disabled = isDimmed;
  });
  signal.addEventListener("abort", () => {
    observer.disconnect();
    window.Plotly?.purge(plot);
  });
}
