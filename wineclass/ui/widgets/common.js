// String children become text nodes, so a user's text is never parsed as markup.
function createElement(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

// Returns the nodes of a name such as "pixel_area", which may wrap after each underscore.
function allowWrapping(name) {
  return name.split(/(?<=_)/).flatMap((part, index) => (index ? [createElement("wbr"), part] : part));
}

// Puts `children` in order. A node in its position is not moved, because it would lose the focus.
function arrangeChildren(parent, children) {
  children.forEach((child, index) => parent.children[index] === child || parent.insertBefore(child, parent.children[index] ?? null));
}

function createButton(text, title, onclick) {
  return createElement("button", { title, onclick, type: "button" }, text);
}

// Returns a progress bar with Stop, and a function that sets its fraction: null if that is unknown.
function createProgressBar(onStop) {
  const progress = createElement("progress", { max: 1 });
  const stop = createButton("Stop", "Stop, and keep what is finished", onStop);
  const showProgress = (fraction) => (fraction == null ? progress.removeAttribute("value") : (progress.value = fraction));
  return [createElement("div", { className: "wc-working" }, progress, stop), showProgress];
}

function saveFile(name, bytes) {
  const href = URL.createObjectURL(new Blob([bytes]));
  createElement("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

const createRandomId = () => crypto.getRandomValues(new Uint32Array(4)).join("-");

// A box's `defaultValue` is its last value from or to the kernel. Newer text must not be erased.
const isBeingEdited = (input) => input.matches(":is([type=text], [type=number]):focus") && input.value !== input.defaultValue;
const commitInput = (input) => Object.assign(input, { defaultValue: input.value });

function showValue(input, value) {
  if (!isBeingEdited(input)) input.value = input.defaultValue = value;
}
