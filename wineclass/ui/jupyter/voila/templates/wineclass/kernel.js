// The part of Jupyter's kernel protocol that one widget needs, with the model that anywidget has.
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
  const [header, , , content] = parts.slice(1, 5).map((part) => JSON.parse(new TextDecoder().decode(part)));
  return { type: header.msg_type, content, buffers: parts.slice(5) };
}

// Emits "state" with the dashboard's traits after each connection, "msg:custom", "close",
// "dead", and "empty" if the notebook has created no widget.
class KernelWidget extends EventTarget {
  socket = null;
  #commId = null;
  #messageCount = 0;

  connect() {
    this.disconnect();
    this.session = crypto.getRandomValues(new Uint32Array(4)).join("-");
    const url = new URL(`${baseUrl}api/kernels/${kernelId}/channels?session_id=${this.session}`, location);
    this.socket = Object.assign(new WebSocket(url.href.replace("http", "ws"), PROTOCOL), {
      binaryType: "arraybuffer",
      onopen: () => this.#sendMessage("comm_info_request", { target_name: "jupyter.widget" }),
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
    this.#sendMessage("comm_msg", { comm_id: this.#commId, data: { method: "custom", content } }, buffers);
  }

  #sendMessage(msg_type, content, buffers = []) {
    const { session, socket } = this;
    const header = { msg_type, session, msg_id: `${session}-${this.#messageCount++}`, version: "5.3" };
    const parts = [header, {}, {}, content].map((part) => JSON.stringify(part));
    if (socket.readyState === WebSocket.OPEN) socket.send(encodeFrame(["shell", ...parts], buffers));
  }

  #receiveMessage({ type, content: { comms, comm_id, data, execution_state }, buffers }) {
    if (type === "comm_info_reply") {
      if (!Object.keys(comms).length) this.emit("empty");
      for (const comm_id in comms) this.#sendMessage("comm_msg", { comm_id, data: { method: "request_state" } });
    } else if (["restarting", "dead"].includes(execution_state)) this.emit("dead");
    else if (data?.state?._esm && comm_id === (this.#commId ??= comm_id)) this.emit("state", data.state);
    else if (data?.method === "custom" && comm_id === this.#commId) this.emit("msg:custom", data.content, buffers);
  }
}
