// Uploads files and folders, large ones in parts, and shows how far they are.

const ROOT = "/_stowd/console/";
const PART_BYTES = 16 * 2 ** 20;
const MOST_PARTS = 10000;
/** Browsers open six connections to a server, and the page needs some too. */
const LANES = 4;
const ATTEMPTS = 4;

const token = document.querySelector('meta[name="token"]').content;
const panel = document.querySelector("#uploads");
const [title, button, bar, list] = ["h2", "button", "progress", "ul"].map((name) => panel.querySelector(name));

/** @typedef {{file: File, path: string}} Pick */
/** @typedef {{html?: string, failed?: boolean, mayPass?: boolean, etag?: string, uploadId?: string}} Answer */

/** What has been picked since the panel was last idle. */
let batch = null;
let freeLanes = LANES;
const waiting = [];

/** One request. @returns {Promise<Answer>} */
function request(method, url, body, signal, onProgress) {
  return new Promise((resolve) => {
    // Only XMLHttpRequest tells how much has been sent.
    const call = new XMLHttpRequest();
    const abort = () => call.abort();
    call.open(method, ROOT + url);
    call.setRequestHeader("X-Stowd-Token", token);
    call.responseType = "json";
    call.upload.onprogress = (event) => onProgress?.(event.loaded);
    call.onloadend = () => {
      signal?.removeEventListener("abort", abort);
      // A proxy may answer in JSON too.
      resolve(
        (call.status === 200 && call.response) || { failed: true, mayPass: call.status === 0 || call.status >= 500 },
      );
    };
    signal?.addEventListener("abort", abort);
    call.send(body);
  });
}

/** Waits for a lane, and tries again after a failure that may pass. Throws the answer of one that does not. */
async function send(method, url, body, signal, onProgress) {
  if (freeLanes > 0) freeLanes -= 1;
  else await new Promise((resume) => waiting.push(resume));
  try {
    for (let attempt = 1; ; attempt += 1) {
      signal?.throwIfAborted();
      const answer = await request(method, url, body, signal, onProgress);
      if (!answer.failed) return answer;
      if (!answer.mayPass || attempt === ATTEMPTS || signal?.aborted) throw answer;
      await new Promise((resume) => setTimeout(resume, 500 * 2 ** attempt));
    }
  } finally {
    if (waiting.length) waiting.shift()();
    else freeLanes += 1;
  }
}

/** @param {string} query @param {Blob} blob @param {AbortSignal} signal @param {(bytes: number) => void} advance */
async function put(query, blob, signal, advance) {
  let counted = 0;
  const reach = (bytes) => {
    advance(bytes - counted);
    counted = bytes;
  };
  const { etag } = await send("PUT", `upload?${query}`, blob, signal, reach);
  if (!etag) throw new Error("not stored");
  reach(blob.size);
  return etag;
}

/** @param {string} query @param {File} file @param {AbortSignal} stop @param {(bytes: number) => void} advance */
async function putInParts(query, file, stop, advance) {
  const post = (step, fields, signal) =>
    send("POST", `do/upload/${step}?${query}`, new URLSearchParams(fields), signal);
  const { uploadId } = await post("begin", { type: file.type });
  const size = Math.max(PART_BYTES, Math.ceil(file.size / MOST_PARTS));
  const failure = new AbortController();
  const signal = AbortSignal.any([stop, failure.signal]);
  const part = (_, index) => {
    const place = new URLSearchParams({ uploadId, partNumber: index + 1 });
    return put(`${query}&${place}`, file.slice(index * size, (index + 1) * size), signal, advance);
  };
  try {
    const etags = await Promise.all(Array.from({ length: Math.ceil(file.size / size) }, part));
    await post("complete", { uploadId, etags: etags.join(" ") }, signal);
  } catch (error) {
    failure.abort();
    await post("abort", { uploadId }).catch(() => {});
    throw error;
  }
}

/** A row stays only if its file fails. @param {Pick & {query: string}} job */
async function upload({ file, path, query }) {
  const row = list.appendChild(document.createElement("li"));
  row.appendChild(document.createElement("bdi")).textContent = path;
  const own = Object.assign(document.createElement("progress"), { max: file.size || 1, value: 0, ariaLabel: path });
  row.append(own);
  const advance = (bytes) => {
    own.value += bytes;
    bar.value += bytes;
  };
  try {
    await (file.size > PART_BYTES ? putInParts : put)(query, file, batch.stop.signal, advance);
    batch.done += 1;
    row.remove();
  } catch (error) {
    if (batch.stop.signal.aborted) return row.remove();
    batch.failed += 1;
    own.outerHTML =
      error.html ?? '<div class="alert bad">The file cannot be read, or the server did not take it.</div>';
  }
}

function report() {
  const { done, failed, count, workers, stop } = batch;
  const files = `${done} of ${count} ${count === 1 ? "file" : "files"}`;
  const notes = [failed && `${failed} failed`, stop.signal.aborted && "cancelled"].filter(Boolean);
  title.textContent = [workers ? `Uploading: ${files} done` : `Uploaded ${files}`, ...notes].join(", ");
  button.textContent = workers ? "Cancel" : "Close";
  bar.hidden = !workers;
}

async function work() {
  batch.workers += 1;
  while (batch.jobs.length && !batch.stop.signal.aborted) {
    await upload(batch.jobs.pop());
    report();
  }
  batch.workers -= 1;
  report();
  if (!batch.workers) document.dispatchEvent(new Event("uploaded"));
}

/** @param {Pick[]} picks */
function enqueue(picks) {
  if (!picks.length) return;
  const { bucket, prefix } = document.querySelector("[data-upload]").dataset;
  if (!batch?.workers) {
    batch = { jobs: [], count: 0, bytes: 0, done: 0, failed: 0, workers: 0, stop: new AbortController() };
    list.replaceChildren();
    bar.value = 0;
  }
  const jobs = picks.map((pick) => {
    batch.bytes += pick.file.size;
    return { ...pick, query: String(new URLSearchParams({ bucket, key: decodeURIComponent(prefix) + pick.path })) };
  });
  batch.jobs = jobs.reverse().concat(batch.jobs);
  batch.count += jobs.length;
  bar.max = batch.bytes || 1;
  panel.hidden = false;
  while (batch.workers < LANES && batch.jobs.length && !batch.stop.signal.aborted) work();
  report();
}

/** @param {FileSystemEntry} entry @returns {Promise<Pick[]>} */
async function walk(entry) {
  if (entry.isFile) {
    return [{ file: await new Promise((...ends) => entry.file(...ends)), path: entry.fullPath.slice(1) }];
  }
  const [reader, found] = [entry.createReader(), []];
  // Each call gives only some of a folder's entries.
  for (;;) {
    const entries = await new Promise((...ends) => reader.readEntries(...ends));
    if (!entries.length) return found.flat();
    found.push(...(await Promise.all(entries.map(walk))));
  }
}

const takesDrop = (event) => document.querySelector("[data-upload]") && event.dataTransfer.types.includes("Files");

document.addEventListener("dragover", (event) => {
  if (!takesDrop(event)) return;
  event.preventDefault();
  document.body.classList.add("dropping");
});

document.addEventListener("dragleave", (event) => {
  if (!event.relatedTarget) document.body.classList.remove("dropping");
});

document.addEventListener("drop", async (event) => {
  if (!takesDrop(event)) return;
  event.preventDefault();
  document.body.classList.remove("dropping");
  const entries = [...event.dataTransfer.items].map((item) => item.webkitGetAsEntry()).filter(Boolean);
  try {
    enqueue((await Promise.all(entries.map(walk))).flat());
  } catch (error) {
    if (batch?.workers) throw error;
    title.textContent = `Nothing was uploaded: ${error.message}`;
    [button.textContent, bar.hidden, panel.hidden] = ["Close", true, false];
  }
});

document.addEventListener("click", ({ target }) => {
  if (target.matches("[data-pick]")) target.nextElementSibling.click();
});

document.addEventListener("change", ({ target }) => {
  if (!target.matches("[data-upload] input")) return;
  enqueue([...target.files].map((file) => ({ file, path: file.webkitRelativePath || file.name })));
  target.value = "";
});

button.addEventListener("click", () => {
  if (batch?.workers) batch.stop.abort();
  else panel.hidden = true;
});

addEventListener("beforeunload", (event) => {
  if (batch?.workers) event.preventDefault();
});
