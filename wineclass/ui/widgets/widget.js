// The widget's entry point, which anywidget and the web app's template both load.
const RENDERERS = {
  box: renderBox, button: renderButton, card: renderCard, checkbox: renderCheckbox, checklist: renderChecklist,
  download: renderDownload, editor: renderEditor, menu: renderMenu, number: renderNumber, player: renderPlayer, priors: renderPriors,
  slider: renderSlider, summary: renderSummary, tabs: renderTabs, textbox: renderTextBox, toolbar: renderToolbar, upload: renderUpload,
};
// These run once per component, however many outputs show the widget.
const STARTERS = { card: startCard, storage: startStorage };

function renderComponent(client, id, signal) {
  const [model, el] = [new Model(client, id, signal), createElement("div")];
  RENDERERS[model.get("kind")](model, el);
  return el;
}

function renderBox(model, el) {
  Object.assign(el, { className: model.get("css_class"), role: model.get("role") ?? null });
  Object.assign(el.style, model.get("style"));
  model.observe(["text"], () => "text" in model.confirmed && (el.textContent = model.get("text")));
  model.observe(["hidden"], () => el.classList.toggle("wc-hidden", !!model.get("hidden")));
  const elements = new Map();
  model.observe(["child_ids"], () => {
    const children = model.get("child_ids").map((id) => {
      if (!elements.has(id)) elements.set(id, renderComponent(model.client, id, model.signal));
      return elements.get(id);
    });
    for (const child of [...el.children]) if (!children.includes(child)) child.remove();
    arrangeChildren(el, children);
  });
}

export default () => {
  let client, loading;
  return {
    // In a notebook there is a widget manager. The web app's page passes the transport itself.
    async initialize({ model }) {
      const manager = model.widget_manager;
      const transport = manager ? await manager.get_model(model.get("transport_id")) : model;
      client = new Client(transport, (component) => STARTERS[component.get("kind")]?.(component));
      loading = new Promise((resolve) => client.addEventListener("0 change", resolve, { once: true }));
      if (!manager) return model.on("connect", async () => (await client.synchronize()) && model.emit("synchronized"));
      if (LOSES_KERNEL_ON_RELOAD) ensureXsrfToken("/");
      manager.kernel?.connectionStatusChanged?.connect((_, status) => status === "connected" && client.synchronize());
      client.synchronize();
    },
    render({ el }) {
      const controller = new AbortController();
      const { signal } = controller;
      loading.then(() => signal.aborted || el.append(renderComponent(client, 0, signal)));
      // Results are dimmed while the kernel has not answered, since the controls have moved on.
      client.addEventListener("waiting", ({ detail }) => el.classList.toggle("wc-waiting", detail), { signal });
      // JupyterLab's single-key shortcuts would otherwise fire while a control has the focus.
      // Their selectors match the focused element itself, so marking an ancestor is not enough.
      el.addEventListener("focusin", ({ target }) => target.setAttribute("data-lm-suppress-shortcuts", "true"));
      // JupyterLab also cancels Enter in any input of a cell, so that a typed value would not apply.
      el.addEventListener("beforeinput", (event) => event.inputType === "insertLineBreak" && event.stopPropagation(), true);
      return () => controller.abort();
    },
  };
};
