// The state is kept in sessionStorage, which belongs to this tab. The uploads are kept in
// IndexedDB under random ids that only that state names. Both expire soon after the tab is left,
// because the next user of a shared computer could reopen it.
const LIFETIME_MS = 10 * 60_000;
const RENEWAL_INTERVAL_MS = 60_000;
// Study's runs have their own record: it is large, and holds nothing of the visitor's.
const RESULTS_KEY = "wineclass results";

function awaitRequest(request) {
  return new Promise((resolve, reject) => {
    request.onsuccess = () => resolve(request.result);
    request.onerror = () => reject(request.error);
  });
}

// Runs `action(files, expiries)` in one transaction, and resolves once that is committed.
async function runTransaction(action) {
  const names = ["files", "expiries"];
  const opening = indexedDB.open("wineclass");
  opening.onupgradeneeded = () => names.forEach((name) => opening.result.createObjectStore(name));
  const database = await awaitRequest(opening);
  try {
    const transaction = database.transaction(names, "readwrite");
    const commit = new Promise((resolve, reject) => {
      transaction.oncomplete = resolve;
      transaction.onabort = () => reject(transaction.error);
    });
    await Promise.all([action(...names.map((name) => transaction.objectStore(name))), commit]);
  } finally {
    database.close();
  }
}

// Stores or renews the uploads `ids`, and deletes `removedIds` and any tab's expired uploads.
function storeUploads(ids, removedIds) {
  return runTransaction(async (files, expiries) => {
    for (const id of ids) {
      if (!(await awaitRequest(files.count(id)))) files.put(uploads.get(id), id);
      expiries.put(Date.now() + LIFETIME_MS, id);
    }
    for (const id of await awaitRequest(expiries.getAllKeys())) {
      if (removedIds.includes(id) || (await awaitRequest(expiries.get(id))) < Date.now()) {
        files.delete(id);
        expiries.delete(id);
      }
    }
  });
}

async function restoreState(model) {
  const saved = JSON.parse(sessionStorage.getItem(model.get("storage_key")));
  if (!saved) return;
  // A tab that the browser unloaded to save memory has been open all along.
  if (saved.expiry < Date.now() && !document.wasDiscarded) {
    return sessionStorage.removeItem(model.get("storage_key"));
  }
  document.body.classList.add("wc-restoring");
  try {
    await runTransaction(async (files) => {
      for (const id of saved.ids) {
        const upload = await awaitRequest(files.get(id));
        if (upload) uploads.set(id, upload);
      }
    }).catch(console.warn); // the kernel reports a state whose uploads are missing
    for (const [id, upload] of uploads) await sendFile(model, id, upload);
    await model.send({ snapshot: saved.snapshot, results: sessionStorage.getItem(RESULTS_KEY) ?? "{}" });
  } finally {
    document.body.classList.remove("wc-restoring");
  }
}

async function startStorage(model) {
  if (!LOSES_KERNEL_ON_RELOAD) return;
  const initialSnapshot = model.get("snapshot");
  await restoreState(model).catch(console.warn);

  let ids = [];
  let storedIds = [...uploads.keys()]; // those that were just restored
  let hasChanged = false;
  let isStateSaved = true;

  function saveState() {
    const snapshot = model.get("snapshot");
    // Until something changes, a record that could not be restored is kept for the next reload.
    if (!(hasChanged ||= snapshot !== initialSnapshot)) return;
    const record = { snapshot, ids: model.get("upload_ids"), expiry: Date.now() + LIFETIME_MS };
    try {
      sessionStorage.setItem(model.get("storage_key"), JSON.stringify(record));
      isStateSaved = true;
    } catch {
      isStateSaved = false; // storage is disabled or full
    }
  }

  function saveUploads() {
    const currentIds = model.get("upload_ids");
    const removedIds = ids.filter((id) => !currentIds.includes(id));
    ids = currentIds; // a removed upload stays in `uploads`, until the tab closes, for Undo
    storeUploads(currentIds, removedIds).then(() => (storedIds = currentIds), console.warn);
  }

  model.observe(["snapshot"], saveState);
  model.observe(["upload_ids"], saveUploads);
  model.on("change", (names) => names.includes("results") && sessionStorage.setItem(RESULTS_KEY, model.get("results")));
  setInterval(() => { saveState(); saveUploads(); }, RENEWAL_INTERVAL_MS);
  addEventListener("pagehide", saveState);
  addEventListener("beforeunload", (event) => {
    if (!isStateSaved || !ids.every((id) => storedIds.includes(id))) event.preventDefault();
  });
}
