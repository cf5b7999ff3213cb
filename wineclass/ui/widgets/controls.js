// Lays out a control: its label, its inputs, and its line of help.
function layOutField(model, el, ...inputs) {
  const [text, help] = [createElement("span"), createElement("p", { className: "wc-help" })];
  const [first, ...others] = inputs;
  const label = first.matches("input, select") ? [createElement("label", {}, text, first), ...others] : inputs;
  el.classList.add("wc-field", `wc-${model.get("kind")}`);
  el.append(...label, help);
  model.observe(["label", "help"], () => {
    text.textContent = model.get("label");
    help.textContent = first.title = model.get("help");
  });
}

// The second click of a double click would hit whichever button has taken the first one's position.
const ignoreSecondClick = (action) => ({ detail: clickCount }) => clickCount < 2 && action();

function renderToolbar(model, el) {
  const heading = createElement("b");
  const buttons = Object.keys(model.get("actions")).map((value) =>
    createButton(value, "", ignoreSecondClick(() => model.send({ value }))));
  el.className = "wc-toolbar";
  el.append(heading, ...buttons);
  model.observe(["label", "help", "actions"], () => {
    Object.assign(heading, { textContent: model.get("label"), title: model.get("help") });
    for (const button of buttons) {
      button.title = button.ariaLabel = model.get("actions")[button.textContent];
      button.disabled = !button.title;
    }
  });
}

function renderButton(model, el) {
  const button = createButton("", "", ignoreSecondClick(() => model.send({})));
  layOutField(model, el, button);
  model.observe(["label"], () => (button.textContent = model.get("label")));
}

function renderCheckbox(model, el) {
  const input = createElement("input", { type: "checkbox", onchange: () => model.propose("value", input.checked) });
  layOutField(model, el, input);
  model.observe(["value"], () => (input.checked = model.get("value")));
}

function renderTextBox(model, el) {
  const input = createElement("input", { type: "text", onchange: () => model.propose("value", commitInput(input).value) });
  if (model.get("is_continuous")) input.oninput = () => model.propose("value", commitInput(input).value, { continuous: true });
  layOutField(model, el, input);
  model.observe(["value"], () => showValue(input, model.get("value")));
  model.observe(["placeholder"], () => (input.placeholder = model.get("placeholder") ?? ""));
}

function renderMenu(model, el) {
  const select = createElement("select");
  select.onchange = () => model.propose("value", model.get("options")[select.selectedIndex][0]);
  layOutField(model, el, select);
  model.observe(["options"], () => select.replaceChildren(...model.get("options").map(([, text]) => new Option(text))));
  model.observe(["options", "value", "disabled"], () => {
    select.selectedIndex = model.get("options").findIndex(([value]) => value === model.get("value"));
    select.disabled = model.get("disabled");
  });
}

function renderTabs(model, el) {
  const group = model.get("label");
  const list = createElement("nav", { ariaLabel: group || "Views" });
  el.className = group ? "wc-tabs" : "wc-subtabs";
  el.append(createElement("small", {}, group), list);
  // A tab is not proposed: it would be highlighted beside the other group's until the reply.
  model.observe(["options"], () => list.replaceChildren(
    ...model.get("options").map(([value, text]) => createButton(text, "", () => model.send({ value })))));
  model.observe(["options", "value"], () => model.get("options").forEach(([value], index) =>
    (list.children[index].ariaCurrent = value === model.get("value") ? "page" : null)));
}

// An input that proposes its number, and returns to the model's value if it holds none.
function createNumberInput(model, properties) {
  const input = createElement("input", properties);
  const proposeValue = (options) =>
    model.propose("value", Number.isFinite(commitInput(input).valueAsNumber) ? input.valueAsNumber : model.get("value"), options);
  input.onchange = () => proposeValue();
  if (input.type === "range") input.oninput = () => proposeValue({ continuous: true });
  model.observe(["bounds", "step", "value"], () => {
    [input.min, input.max] = model.get("bounds");
    input.step = model.get("step");
    showValue(input, model.get("value"));
  });
  return input;
}

function renderNumber(model, el) {
  layOutField(model, el, createNumberInput(model, { type: "number" }));
}

function renderSlider(model, el) {
  const readout = createNumberInput(model, { type: "number", ariaLabel: `${model.get("label")}, typed` });
  layOutField(model, el, createNumberInput(model, { type: "range" }), readout);
}

function renderPriors(model, el) {
  const list = createElement("div");
  function createLine([name, shortName]) {
    const input = createElement("input", { type: "number", name, min: 0, step: "any" });
    input.onchange = () => model.propose("value", { ...model.get("value"), ...(commitInput(input).value && { [name]: input.valueAsNumber }) });
    return createElement("label", {}, createElement("span", {}, `class ${shortName}`), input);
  }
  layOutField(model, el, list);
  model.observe(["names"], () => list.replaceChildren(...model.get("names").map(createLine)));
  model.observe(["names", "value"], () => {
    for (const input of list.querySelectorAll("input")) showValue(input, model.get("value")[input.name]);
  });
}

function renderChecklist(model, el) {
  const list = createElement("div");
  function createLine(name) {
    const checkbox = createElement("input", { type: "checkbox", name });
    checkbox.onchange = () => {
      const others = model.get("value").filter((other) => other !== name);
      model.propose("value", checkbox.checked ? others : [...others, name]);
    };
    const line = createElement("div", {}, createElement("label", {}, checkbox, name));
    if (model.get("removable").includes(name)) {
      line.append(createButton("×", `Remove ${name}`, () => model.send({ remove: name })));
    }
    return line;
  }
  layOutField(model, el, list);
  model.observe(["names", "removable"], () =>
    list.replaceChildren(createElement("b", {}, model.get("label")), ...model.get("names").map(createLine)));
  model.observe(["names", "removable", "value"], () => {
    for (const box of list.querySelectorAll("input")) box.checked = !model.get("value").includes(box.name);
  });
}
