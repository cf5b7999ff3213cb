// The browser's side of component.py: a model per component, over one widget's custom messages.
const WAITING_DELAY_MS = 500;
const DIM_DELAY_MS = 350; // by then the kernel has dimmed whatever is still stale

class Client extends EventTarget {
  components = new Map(); // by id: its confirmed and proposed properties
  requests = new Map(); // by id, oldest first: the resolvers of those without a reply
  #waitingTimer;

  // `onCreate(model)` is called once per component.
  constructor(widget, onCreate) {
    super();
    Object.assign(this, { widget, onCreate });
    widget.on("msg:custom", (message, buffers) => this.#receiveMessage(message, buffers));
  }

  // Resolves to true once the kernel has handled the request, or to false if it was lost.
  sendRequest(content, buffers = []) {
    const request = createRandomId();
    if (!this.requests.size) this.#scheduleWaiting(true, WAITING_DELAY_MS);
    this.widget.send({ ...content, request }, undefined, buffers);
    return new Promise((resolve) => this.requests.set(request, resolve));
  }

  // Resolves once every component has the kernel's properties.
  synchronize() {
    return this.sendRequest({});
  }

  emit(type, detail) {
    this.dispatchEvent(new CustomEvent(type, { detail }));
  }

  #receiveMessage({ updates = {}, reply, target, event, ...details }, buffers) {
    if (event) return this.emit(`${target} ${event}`, { ...details, bytes: buffers[0] });
    // A component's first update has its kind. Earlier ones were meant for another tab.
    const entries = Object.entries(updates).map(([id, changes]) => [Number(id), changes])
      .filter(([id, { kind }]) => kind || this.components.has(id));
    const createdIds = entries.map(([id]) => id).filter((id) => !this.components.has(id));
    for (const id of createdIds) this.components.set(id, { confirmed: {}, proposed: {} });
    // A synchronization repeats every property, and must not rebuild what has not changed.
    const changedNames = entries.map(([id, changes]) => {
      const { confirmed } = this.components.get(id);
      const names = Object.keys(changes).filter((name) => JSON.stringify(changes[name]) !== JSON.stringify(confirmed[name]));
      Object.assign(confirmed, changes);
      return [id, names];
    });
    for (const id of createdIds) this.onCreate(new Model(this, id));
    for (const [id, names] of changedNames) this.emit(`${id} change`, names);
    if (!this.requests.has(reply)) return;
    for (const [request, resolve] of this.requests) {
      this.requests.delete(request);
      resolve(request === reply); // the kernel replies in order
      if (request === reply) break;
    }
    if (!this.requests.size) this.#scheduleWaiting(false, DIM_DELAY_MS);
  }

  #scheduleWaiting(isWaiting, delay) {
    clearTimeout(this.#waitingTimer);
    this.#waitingTimer = setTimeout(() => this.emit("waiting", isWaiting), delay);
  }
}

// One component. Its listeners are removed when `signal` is aborted.
class Model {
  constructor(client, id, signal) {
    Object.assign(this, { client, id, signal }, client.components.get(id));
  }

  get(name) {
    return this.proposed[name] ?? this.confirmed[name];
  }

  send(body, buffers) {
    return this.client.sendRequest({ target: this.id, body }, buffers);
  }

  // Calls `onFile` only in the tab that asked: a notebook's kernel sends to all its tabs.
  requestFile(body, onFile) {
    this.fileListener?.abort();
    const { signal } = (this.fileListener = new AbortController());
    this.client.addEventListener(`${this.id} save`, ({ detail }) => onFile(detail), { once: true, signal });
    this.send(body);
  }

  on(event, listener) {
    this.client.addEventListener(`${this.id} ${event}`, ({ detail }) => listener(detail), { signal: this.signal });
  }

  // Calls `update` now, and whenever one of these properties changes, or any if `names` is null.
  observe(names, update) {
    this.on("change", (changed) => (!names || changed.some((name) => names.includes(name))) && update());
    update();
  }

  // Shows `value` until the kernel has accepted or refused it. A `continuous` change, as from a
  // dragged slider, waits for the previous reply, and is dropped if a newer one has followed.
  async propose(name, value, { continuous = false, message = { [name]: value } } = {}) {
    const proposal = (this.proposal = {});
    this.proposed[name] = value;
    this.client.emit(`${this.id} change`, [name]);
    if (continuous) await this.reply;
    if (proposal !== this.proposal) return;
    await (this.reply = this.send(message));
    if (proposal !== this.proposal) return;
    delete this.proposed[name];
    this.client.emit(`${this.id} change`, [name]);
  }
}
