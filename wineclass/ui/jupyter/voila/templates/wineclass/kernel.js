// The part of Jupyter's kernel protocol that one widget needs.
// A frame has the number of offsets, the offsets, the channel, four JSON parts, and the buffers.
const PROTOCOL = "v1.kernel.websocket.jupyter.org";

function encodeFrame(texts, buffers) {
  const parts = [...texts.map((text) => new TextEncoder().encode(text)), ...buffers.map((buffer) => new Uint8Array(buffer))];
  const offsets = [8 * (parts.length + 2)];
  for (const { length } of parts) offsets.push(offsets.at(-1) + length);
  const frame = new Uint8Array(offsets.at(-1));
  new BigUint64Array(frame.buffer, 0, offsets.length + 1).set([offsets.length, ...offsets].map(BigInt));
  parts.forEach((part, index) => frame.set(part, offsets[index]));
  return frame;
}

function decodeFrame(frame) {
  const count = Number(new BigUint64Array(frame, 0, 1)[0]);
  const offsets = Array.from(new BigUint64Array(frame, 8, count), Number);
  const parts = offsets.slice(1).map((end, index) => new Uint8Array(frame, offsets[index], end - offsets[index]));
  return { content: JSON.parse(new TextDecoder().decode(parts[4])), buffers: parts.slice(5) };
}

// The page's side of ComponentHost. It emits "assets" with the widget's script and style sheet
// after each connection, "msg:custom" for each message of its transport, "close" and "dead".
class KernelWidget extends EventTarget {
  socket = null;
  #transportId = null;
  #messageCount = 0;

  connect() {
    this.disconnect();
    this.session = crypto.getRandomValues(new Uint32Array(4)).join("-");
    const url = new URL(`${baseUrl}api/kernels/${kernelId}/channels?session_id=${this.session}`, location);
    this.socket = Object.assign(new WebSocket(url.href.replace("http", "ws"), PROTOCOL), {
      binaryType: "arraybuffer",
      onopen: () => this.#sendMessage(widgetId, "assets"),
      onmessage: ({ data }) => this.#receiveMessage(decodeFrame(data)),
      onclose: () => this.emit("close"),
    });
  }

  disconnect() {
    if (this.socket) Object.assign(this.socket, { onmessage: null, onclose: null }).close();
  }

  on(type, listener) {
    this.addEventListener(type, ({ detail }) => listener(...detail));
  }

  emit(type, ...detail) {
    this.dispatchEvent(new CustomEvent(type, { detail }));
  }

  send(content, _callbacks, buffers) {
    this.#sendMessage(this.#transportId, content, buffers);
  }

  #sendMessage(comm_id, content, buffers = []) {
    const { session, socket } = this;
    const header = { msg_type: "comm_msg", session, msg_id: `${session}-${this.#messageCount++}`, version: "5.3" };
    const parts = [header, {}, {}, { comm_id, data: { method: "custom", content } }].map((part) => JSON.stringify(part));
    if (socket.readyState === WebSocket.OPEN) socket.send(encodeFrame(["shell", ...parts], buffers));
  }

  #receiveMessage({ content: { comm_id, data, execution_state }, buffers }) {
    if (["restarting", "dead"].includes(execution_state)) this.emit("dead");
    if (data?.method !== "custom") return;
    if (comm_id === this.#transportId) this.emit("msg:custom", data.content, buffers);
    if (comm_id !== widgetId) return;
    this.#transportId = data.content.transportId;
    this.emit("assets", data.content);
  }
}
