// Shows the dashboard, and a banner over the disabled page while its kernel is unreachable.
const POLL_INTERVAL = 1000; // all times are in milliseconds
const BANNER_TIMEOUT = 2500;
const REQUEST_TIMEOUT = 10_000;
const RECONNECT_INTERVAL = 10_000;
const MESSAGES = {
  lost: "The connection to the server is lost. The controls are disabled until it is restored.",
  ended: "The connection to the server is lost, and this session has ended. Reload to continue.",
  empty: "The app could not start. If it was started on a file, check that the file can still be read.",
  failed: "Part of the app could not be downloaded. Reload to try again.",
};
const [main, banner] = document.querySelectorAll("main, #wc-connection");
const widget = new KernelWidget();
let isSynchronized = false;
let endStatus = null;

function showStatus(status) {
  status = endStatus ?? status;
  if (banner.dataset.status === status) return;
  banner.dataset.status = status;
  banner.hidden = status === "connected";
  banner.querySelector("span").textContent = MESSAGES[status] ?? "";
  banner.querySelector("button").hidden = status === "lost";
  main.inert = !banner.hidden;
}

async function renderDashboard({ script, styleSheet }) {
  document.head.append(Object.assign(document.createElement("style"), { textContent: styleSheet }));
  const module = await import(URL.createObjectURL(new Blob([script], { type: "text/javascript" })));
  const { initialize, render } = module.default();
  await initialize({ model: widget });
  render({ el: main });
}

// Resolves to the server's record of the kernel, "ended" or "unreachable".
async function fetchKernelModel() {
  // The second timer lets a response through that arrived while the main thread was blocked.
  let bannerTimer = setTimeout(() => (bannerTimer = setTimeout(showStatus, 500, "lost")), BANNER_TIMEOUT);
  try {
    const response = await fetch(`${baseUrl}api/kernels/${kernelId}?no_track_activity=1`, {
      cache: "no-store",
      headers: { "X-XSRFToken": ensureXsrfToken(baseUrl) },
      signal: AbortSignal.timeout(REQUEST_TIMEOUT),
    });
    if ([403, 404].includes(response.status)) return "ended"; // 403: the server was restarted
    return response.ok ? await response.json() : "unreachable";
  } catch {
    return "unreachable";
  } finally {
    clearTimeout(bannerTimer);
  }
}

async function monitorConnection() {
  let wasUnreachable = false;
  let nextReconnectTime = Date.now() + RECONNECT_INTERVAL; // the first connection is pending
  while (!endStatus) {
    await new Promise((resolve) => setTimeout(resolve, POLL_INTERVAL));
    const wasOpen = widget.socket.readyState === WebSocket.OPEN;
    const model = await fetchKernelModel();
    // After an outage or a sleep, the browser can report a socket as open that no longer is.
    const isOpen = widget.socket.readyState === WebSocket.OPEN && (!wasOpen || model.connections > 0);
    if (model === "ended") endStatus = "ended";
    else if (document.documentElement.dataset.failed) endStatus = "failed";
    else if (model === "unreachable") {
      wasUnreachable = true;
      showStatus("lost");
    } else if (isOpen && !wasUnreachable) {
      nextReconnectTime = 0;
      if (isSynchronized) showStatus("connected");
    } else if (wasUnreachable || Date.now() > nextReconnectTime) {
      wasUnreachable = isSynchronized = false;
      nextReconnectTime = Date.now() + RECONNECT_INTERVAL;
      showStatus("lost");
      widget.connect();
    }
  }
  widget.disconnect();
  showStatus(endStatus);
}

let rendering;
// Messages may have been lost in both directions, so each connection fetches the kernel's state.
widget.on("assets", (assets) => (rendering ??= renderDashboard(assets)).then(() => widget.emit("connect")));
widget.on("synchronized", () => (isSynchronized = true));
widget.on("close", () => showStatus("lost"));
widget.on("dead", () => showStatus((endStatus = "ended")));
// A reload is requested before "pagehide". This cookie lets a full server reuse the tab's slot.
addEventListener("beforeunload", () => (document.cookie = `wineclass-unloading=${kernelId}; max-age=10; samesite=strict`));
addEventListener("pagehide", () =>
  navigator.sendBeacon(`${baseUrl}voila/api/shutdown/${kernelId}`, new URLSearchParams({ _xsrf: ensureXsrfToken(baseUrl) })));
if (widgetId) {
  widget.connect();
  monitorConnection();
} else showStatus("empty");
