// Jupyter closes its socket, without an error, on a message above 10 MiB.
const CHUNK_BYTES = 2 ** 21;
// Voila starts a new kernel at each reload; in JupyterLab the kernel keeps the state.
const LOSES_KERNEL_ON_RELOAD = "voila" in document.body.dataset;
// This tab's uploads, as { name, blob } by file id, for storage.js to keep.
const uploads = new Map();

async function sendFile(model, fileId, { name, blob }, onProgress = () => {}) {
  // Of an oversized file only the size is sent, which the kernel refuses.
  const end = blob.size > model.get("max_bytes") ? 0 : blob.size;
  let offset = 0;
  do {
    onProgress(offset / (blob.size || 1));
    const chunk = await blob.slice(offset, Math.min(offset + CHUNK_BYTES, end)).arrayBuffer();
    const isReceived = await model.send({ name, file_id: fileId, size: blob.size, offset }, [chunk]);
    if (!isReceived) throw new Error(`The chunk of ${name} at offset ${offset} was lost.`);
    offset += CHUNK_BYTES;
  } while (offset < end);
}

function renderUpload(model, el) {
  const input = createElement("input", { type: "file", accept: model.get("accept"), hidden: true });
  const button = createButton(model.get("label"), "", () => input.click());
  let transfer;
  const [working, showProgress] = createProgressBar(() => {
    transfer.abort();
    model.send({ event: "stop" });
  });
  layOutField(model, el, button, input);

  input.onchange = async () => {
    const [file] = input.files;
    if (!file) return;
    // Samples are attached to the table that is selected when their last chunk arrives.
    const tableSettings = el.closest(".wc-app").querySelector(".wc-settings");
    button.disabled = tableSettings.inert = true;
    el.append(working);
    transfer = new AbortController();
    const fileId = createRandomId();
    try {
      const upload = { name: file.name, blob: file };
      if (LOSES_KERNEL_ON_RELOAD && file.size <= model.get("max_bytes")) {
        // A copy, because a File becomes unreadable once it changes on disk.
        upload.blob = new Blob([await file.arrayBuffer()]);
        uploads.set(fileId, upload);
      }
      await sendFile(model, fileId, upload, (fraction) => {
        transfer.signal.throwIfAborted();
        button.textContent = "Reading…";
        showProgress(fraction || null);
      });
      button.textContent = model.get("label");
    } catch {
      uploads.delete(fileId);
      button.textContent = transfer.signal.aborted ? model.get("label") : "Upload failed. Try again…";
    } finally {
      working.remove();
      button.disabled = tableSettings.inert = false;
      input.value = "";
    }
  };
}

function renderDownload(model, el) {
  const button = createButton("", "", () => model.requestFile({}, ({ name, bytes }) => saveFile(name, bytes)));
  const problem = createElement("p", { role: "alert" });
  const [working] = createProgressBar(() => model.send({ event: "stop" }));
  layOutField(model, el, button, problem);
  model.observe(null, () => {
    if (model.get("busy")) button.after(working);
    else working.remove();
    button.disabled = model.get("dimmed") || model.get("busy");
    button.textContent = model.get("busy") ? "Preparing the file…" : model.get("label");
    problem.textContent = model.get("problem");
  });
}
