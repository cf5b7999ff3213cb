const WIDTH = 100;
const HEIGHT = 26;

const roundTo = (number, digits) => Number(number.toPrecision(digits));

// At most 8 characters, because a clipped exponent would read as another number.
function formatNumber(number, digits) {
  const text = String(roundTo(number, digits));
  return text.length <= 8 ? text : roundTo(number, Math.min(digits, 4)).toExponential();
}

function createSvgElement(tag, attributes, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

// Each class's distribution of one feature, under the sample's value and error bar.
function createHistogram({ bounds: [low, high], curves, logged }) {
  const errorBar = createSvgElement("rect", { y: 0, height: HEIGHT, class: "wc-error-bar" });
  const marker = createSvgElement("rect", { y: 0, height: HEIGHT, width: 1.6 });
  const areas = curves.map(({ color, heights }) => {
    const outline = heights.map((h, i) => `${(i * WIDTH) / (heights.length - 1)},${HEIGHT * (1 - 0.9 * h)}`);
    const points = `0,${HEIGHT} ${outline.join(" ")} ${WIDTH},${HEIGHT}`;
    return createSvgElement("polygon", { points, fill: color, stroke: color });
  });
  const attributes = { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, preserveAspectRatio: "none" };
  const node = createSvgElement("svg", attributes, ...areas, errorBar, marker);
  function getPosition(value) {
    const scaled = logged ? Math.log10(Math.max(value, 0)) : value;
    return Math.max(0.8, Math.min(WIDTH - 0.8, (WIDTH * (scaled - low)) / (high - low)));
  }
  function update(value, error, limit) {
    errorBar.style.display = marker.style.display = value === null ? "none" : "";
    const left = limit < 0 ? 0 : getPosition(value - error);
    const right = limit > 0 ? WIDTH : getPosition(value + error);
    marker.setAttribute("x", getPosition(value) - 0.8);
    errorBar.setAttribute("x", left);
    errorBar.setAttribute("width", right - left);
  }
  return { node, update };
}

// A categorical feature has a menu of its levels, and no error. Its value is the level's index.
function createLevelLine({ name, shortName, levels }, index, model) {
  const getEntry = () => model.get("entries")[index];
  const options = levels.map((level, value) => createElement("option", { value }, level));
  const menu = createElement("select", { ariaLabel: `${name}: level` },
    createElement("option", { value: "" }, "not known"), ...options);
  menu.style.gridColumn = "2 / 5";
  menu.onchange = () => {
    const changes = { value: menu.value === "" ? null : Number(menu.value), measured: menu.value !== "" };
    model.propose("entries", model.get("entries").with(index, { ...getEntry(), ...changes }),
      { message: { name: getEntry().name, changes } });
  };
  const node = createElement("div", { className: "wc-feature" },
    createElement("span", { title: name }, ...allowWrapping(shortName)), menu);
  return { node, update: () => { menu.value = getEntry()?.value ?? ""; } };
}

function createFeatureLine(feature, index, model) {
  const { name, shortName, deviation, logged } = feature;
  const getEntry = () => model.get("entries")[index];
  const getOnePercent = (value) => Math.abs(value ?? 0) / 100;
  // The error at the end of the slider. A log-scaled feature's `deviation` is in decades.
  function getMaxError() {
    const { value } = getEntry();
    if (model.get("percent")) return getOnePercent(value) * model.get("max_percent");
    return deviation * model.get("max_deviations") * (logged ? Math.abs(value) * Math.LN10 : 1);
  }
  // Only the changes are sent, because the kernel may have another sample by the time they arrive.
  function changeEntry(changes, continuous = false) {
    model.propose("entries", model.get("entries").with(index, { ...getEntry(), ...changes }),
      { continuous, message: { name: getEntry().name, changes } });
  }

  const valueBox = createElement("input", { type: "text", ariaLabel: `${name}: value`, placeholder: "missing" });
  valueBox.onchange = () => {
    const [, sign, digits] = valueBox.value.trim().match(/^([<>]?)\s*(.*)$/);
    const value = digits === "" ? null : Number(digits.replace(",", "."));
    // "1,050" is 1.05 or 1050, depending on the locale.
    const isInvalid = /^-?[1-9]\d{0,2},\d{3}$/.test(digits) || (value !== null && !Number.isFinite(value));
    valueBox.setCustomValidity(isInvalid ? "Type a number such as 1050 or 1.05, or a limit such as <0.05." : "");
    if (!valueBox.reportValidity()) return;
    const { value: previous, error } = getEntry();
    const keepsPercent = model.get("percent") && previous && value;
    changeEntry({ value, limit: { "<": -1, ">": 1, "": 0 }[sign], measured: value !== null,
      ...(keepsPercent && { error: error * Math.abs(value / previous) }) });
  };
  // The slider is quadratic, which gives more resolution to small errors.
  const slider = createElement("input", { type: "range", min: 0, max: 1, step: 0.005, ariaLabel: `${name}: error` });
  slider.oninput = slider.onchange = ({ type }) =>
    changeEntry({ error: roundTo(slider.value ** 2 * getMaxError(), 3) }, type === "input");
  const errorBox = createElement("input", { type: "text", ariaLabel: `${name}: error, typed` });
  errorBox.onchange = () => {
    const number = Number(errorBox.value.replace(/[±%]/g, "").replace(",", "."));
    const isPercent = model.get("percent") || errorBox.value.includes("%");
    errorBox.setCustomValidity(number >= 0 && Number.isFinite(number) ? "" : "An error is a number, 0 or more.");
    if (errorBox.reportValidity()) changeEntry({ error: isPercent ? getOnePercent(getEntry().value) * number : number });
  };
  const missingBox = createElement("input", { type: "checkbox", ariaLabel: `${name}: not measured` });
  missingBox.onchange = () => changeEntry({ measured: !missingBox.checked });
  const histogram = createHistogram(feature);
  const node = createElement("div", { className: "wc-feature" },
    createElement("span", { title: name }, ...allowWrapping(shortName)), valueBox, histogram.node, slider, errorBox, missingBox);

  let renderedKey;
  function update() {
    const key = JSON.stringify([getEntry(), model.get("percent")]);
    if (!getEntry() || key === renderedKey) return;
    renderedKey = key;
    const { value, error, limit, measured, is_edited } = getEntry();
    valueBox.value = value === null ? "" : ["<", "", ">"][limit + 1] + formatNumber(value, 6);
    if (!slider.matches(":active")) slider.value = Math.sqrt(error / (getMaxError() || 1));
    errorBox.value = model.get("percent") && value
      ? `${roundTo(error / getOnePercent(value), 2)}%` : `±${formatNumber(error, 3)}`;
    for (const box of [valueBox, errorBox]) box.setCustomValidity("");
    missingBox.checked = slider.disabled = errorBox.disabled = !measured;
    missingBox.disabled = value === null;
    node.classList.toggle("wc-missing", !measured);
    node.classList.toggle("wc-edited", is_edited);
    histogram.update(measured ? value : null, error, limit);
  }
  return { node, update };
}

function renderEditor(model, el) {
  const titles = ["Feature", "Value", "By class", "Error\u00a0(1\u00a0σ)", "", "Not meas."];
  const headers = titles.map((title) => createElement("span", {}, title));
  const list = createElement("div", { className: "wc-features" });
  el.classList.add("wc-card", "wc-editor");
  el.append(createElement("div", { className: "wc-feature wc-titles" }, ...headers), list,
    createElement("p", { className: "wc-help" }, "Type <12.5 for a value below a detection limit, or >12.5 above one."));
  let lines = [];
  const updateLines = () => lines.forEach((line) => line.update());
  model.observe(["entries", "percent"], updateLines);
  model.observe(["features"], () => {
    lines = model.get("features").map((feature, index) =>
      (feature.levels ? createLevelLine : createFeatureLine)(feature, index, model));
    list.replaceChildren(...lines.map(({ node }) => node));
    updateLines();
  });
}
