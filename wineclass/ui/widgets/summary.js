function renderSummary(model, el) {
  const sentence = createElement("p", { className: "wc-sentence", role: "status" });
  const warning = createElement("p", { className: "wc-caution", role: "status" });
  const note = createElement("p", { className: "wc-note" });
  const [working, showProgress] = createProgressBar(() => model.send({ event: "stop" }));
  const stopped = createElement("div", { className: "wc-stopped" },
    createElement("span", {}, "Stopped early. Dimmed results are out of date."),
    createButton("Finish", "Run the work that was stopped to its end", () => model.send({ event: "resume" })));
  const code = createElement("pre");
  const status = createElement("span");
  const dialog = createElement("dialog", { className: "wc-dialog" }, code,
    createElement("footer", {}, status, createButton("Close", "", () => dialog.close())));
  const copy = createButton("Copy as Python", "A script that reproduces these numbers", async () => {
    code.textContent = model.get("script");
    status.textContent = "Select the script and copy it.";
    dialog.showModal();
    // Browsers grant clipboard access only on localhost and over HTTPS.
    await navigator.clipboard?.writeText(code.textContent).then(
      () => (status.textContent = "Copied to the clipboard."), () => {});
  });
  el.classList.add("wc-summary");
  el.append(createElement("div", { className: "wc-text" }, warning, sentence, note), working, stopped, copy, dialog);

  model.observe(null, () => {
    const [text, highlight] = [model.get("sentence") ?? "", model.get("highlight")];
    const start = highlight ? text.indexOf(highlight) : -1;
    if (start < 0) sentence.textContent = text;
    else sentence.replaceChildren(text.slice(0, start), createElement("mark", {}, highlight), text.slice(start + highlight.length));
    warning.textContent = model.get("warning") ?? "";
    note.title = model.get("tooltip") ?? "";
    note.textContent = model.get("note");
    for (const name of ["problem", "busy", "dimmed"]) el.classList.toggle(`wc-${name}`, !!model.get(name));
    stopped.hidden = !model.get("stopped");
    copy.disabled = !model.get("script") || model.get("dimmed");
    showProgress(model.get("progress"));
  });
  // The kernel drops partial results until this reply, so a busy browser builds no backlog.
  model.observe(["frame"], () => model.get("frame") && requestAnimationFrame(() => model.send({ event: "painted" })));
}
