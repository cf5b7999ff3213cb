// Describes whatever in the visible view is cut off, overlaps a neighbor or is too small a target.
() => {
  const app = document.querySelector(".wc-app");
  const findVisible = (root, selector) =>
    [...root.querySelectorAll(selector)].filter((node) => node.checkVisibility({ visibilityProperty: true }));
  const getBox = (node) => node.getBoundingClientRect();
  const faults = new Set();
  const report = (fault, node) =>
    faults.add(`${fault}: ${node.closest("[data-card]")?.dataset.card ?? node.className} ${node.textContent.slice(0, 30)}`);

  for (const node of findVisible(app, "button, select, input, tr[tabindex], .wc-card")) {
    const { width, height, right } = getBox(node);
    if (Math.min(width, height) < 23.5) report("small", node);
    if (right > getBox(app).right + 1 && !node.closest(".wc-scroll")) report("outside", node);
  }
  for (const node of findVisible(app, "h3, .wc-scroll, .wc-features, .wc-results, .wc-text")) {
    // A table with a column for each feature has to scroll.
    if (node.querySelectorAll(":scope > table th").length <= 10 && node.scrollWidth > node.clientWidth + 1) report("cut", node);
  }
  for (const node of findVisible(app, ".wc-feature input[type=text], .wc-features span, .wc-controls button")) {
    if (node.scrollWidth > node.clientWidth + 1) report("cut", node);
  }
  for (const node of findVisible(app, ".wc-feature > span, .wc-scroll :is(th, td), h3, .wc-controls label > span")) {
    for (const text of [...node.childNodes].filter((child) => child instanceof Text)) {
      for (const { 0: word, index } of text.data.matchAll(/\p{L}+/gu)) {
        const range = new Range();
        range.setStart(text, index);
        range.setEnd(text, index + word.length);
        if (range.getClientRects().length > 1) report("broken word", node);
      }
    }
  }
  for (const body of findVisible(app, ".wc-card-body")) {
    if (getBox(body).right > getBox(body.parentNode).right + 1) report("outside", body);
  }
  for (const plot of findVisible(app, ".js-plotly-plot")) {
    const selector = ".xtick text, .ytick text, .xtitle, .ytitle, .legendtext, .annotation-text, .textpoint text";
    const labels = findVisible(plot, selector).filter((label) => label.textContent);
    for (const label of labels) {
      const [box, frame] = [getBox(label), getBox(plot)];
      if (box.left < frame.left - 2 || box.right > frame.right + 2 || box.top < frame.top - 3 || box.bottom > frame.bottom + 3) {
        report("cut", label);
      }
    }
    const [title, area] = [".ytitle", ".nsewdrag"].map((part) => plot.querySelector(part));
    if (title && area && getBox(title).left > getBox(area).left) report("inside the plot", title);
    // The bounding boxes of slanted labels overlap even where the letters do not.
    const isSlanted = (label) => /rotate\(-?[1-8]\d/.test(label.getAttribute("transform"));
    labels.filter(isSlanted).forEach((label, index, slanted) => {
      if (index && Math.abs(label.getCTM().e - slanted[index - 1].getCTM().e) < 10) report("overlap", label);
    });
    const upright = labels.filter((label) => !isSlanted(label)).map((label) => [label, getBox(label)]);
    upright.forEach(([label, a], index) => {
      const overlaps = ([, b]) =>
        Math.min(a.right, b.right) - Math.max(a.left, b.left) > 1 && Math.min(a.bottom, b.bottom) - Math.max(a.top, b.top) > 4;
      if (upright.slice(index + 1).some(overlaps)) report("overlap", label);
    });
  }
  return [...faults];
}
