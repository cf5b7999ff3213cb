// Moves a control by one step, and resolves to the milliseconds until the page's last repaint.
// A redraw that has not begun after `startTimeout` milliseconds resolves to null.
async (control, { step, ignoredCards, startTimeout }) => {
  const app = control.closest(".wc-app");
  const observedCards = [...document.querySelectorAll(".wc-page:not(.wc-hidden) [data-card], .peer-charts > *")]
    .filter((card) => !ignoredCards.some((name) => card.style.gridArea.startsWith(name)));
  const isBusy = () => app.querySelector(".wc-page:not(.wc-hidden) .wc-busy");
  let paintTime = null;
  const observer = new MutationObserver(() => {
    // A message posted from a frame is handled once that frame is laid out and painted.
    const channel = new MessageChannel();
    channel.port1.onmessage = () => (paintTime = performance.now());
    requestAnimationFrame(() => channel.port2.postMessage(null));
  });
  // Every redraw replaces a node or sets a path. Recording all attributes would slow it by a tenth.
  for (const card of observedCards) {
    observer.observe(card, { subtree: true, childList: true, attributeFilter: ["d"], characterData: true });
    for (const marker of card.querySelectorAll(".wc-marker")) observer.observe(marker, { attributes: true });
  }

  const start = performance.now();
  const dispatchEvents = (...names) => names.forEach((name) => control.dispatchEvent(new Event(name, { bubbles: true })));
  if (control.tagName === "SELECT") {
    control.selectedIndex = (control.selectedIndex + 1) % control.length;
    dispatchEvents("change");
  } else if (control.type === "checkbox") control.click();
  else if (control.closest(".wc-editor")) {
    control.value = 0.4 + ((step * 0.13) % 0.6);
    dispatchEvents("input");
  } else {
    const next = control.valueAsNumber + Number(control.step);
    control.value = next > control.max ? control.min : next;
    dispatchEvents("change");
  }
  while (isBusy() || performance.now() - (paintTime ?? start) < (paintTime ? 250 : startTimeout)) {
    if (performance.now() - start > 120_000) throw new Error("The page is still busy after 120 s.");
    await new Promise((resolve) => setTimeout(resolve, 50));
  }
  observer.disconnect();
  return paintTime && paintTime - start;
}
