// Sends forms, opens dialogs and keeps live parts of a page current. All markup comes from the server.

const token = document.querySelector('meta[name="token"]').content;
const result = document.querySelector("#result");
const TOAST_MS = 3500;
let toastTimer;

/** @param {string} url @param {RequestInit} [options] @returns {Promise<Response>} */
async function ask(url, options) {
  const response = await fetch(url, { ...options, headers: { "X-Stowd-Token": token } });
  // The login has ended, or another has taken its place.
  if (response.redirected || response.status === 403) location.reload();
  // A proxy may answer in JSON too.
  if (!response.ok) throw new Error(response.statusText);
  return response;
}

/** @param {string} text */
function announce(text) {
  const toast = document.querySelector("#toast");
  toast.textContent = text;
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => toast.replaceChildren(), TOAST_MS);
}

/** @param {ParentNode} root */
function localize(root) {
  for (const time of root.querySelectorAll("time")) {
    time.title = time.dateTime;
    time.textContent = new Date(time.dateTime).toLocaleString([], { dateStyle: "medium", timeStyle: "medium" });
  }
}

/** Replaces one element by its present state. @param {string} selector @param {() => boolean} [isWanted] */
async function renew(selector, isWanted = () => true) {
  const text = await (await ask(location.href)).text();
  const fresh = new DOMParser().parseFromString(text, "text/html").querySelector(selector);
  if (!fresh || !isWanted()) return;
  localize(fresh);
  document.querySelector(selector).replaceChildren(...fresh.childNodes);
  if (document.activeElement === document.body && selector === "main") {
    document.querySelector("main").focus({ preventScroll: true });
  }
}

/** @param {HTMLFormElement} form @returns {URLSearchParams} */
function fieldsOf(form) {
  const fields = new URLSearchParams(new FormData(form));
  for (const input of form.querySelectorAll('[type="datetime-local"]')) {
    if (input.value) fields.set(input.name, new Date(input.value).toISOString());
  }
  if (form.dataset.adds === "draft") fields.set("document", document.querySelector('[name="document"]').value);
  return fields;
}

/** Calls until the server has no further step. @param {string} url @param {URLSearchParams} fields */
async function perform(url, fields) {
  for (;;) {
    const answer = await (await ask(url, { method: "POST", body: fields })).json();
    if (!answer.again) return answer;
    for (const [name, value] of Object.entries(answer.again)) fields.set(name, value);
  }
}

/** @returns {string[]} */
function chosen() {
  return [...document.querySelectorAll("[data-choice]:checked")].map((box) => box.value);
}

/** @param {HTMLFormElement} form @param {{html?: string, failed?: boolean}} answer */
async function conclude(form, { html = "", failed }) {
  const dialog = form.closest("dialog");
  const own = form.nextElementSibling?.matches(".outcome") ? form.nextElementSibling : null;
  // A deletion that fails may have taken some rows.
  const isPartial = form.dataset.adds === "chosen";
  const staysHere = own && !isPartial && (failed || (html && !dialog));
  const outcome = staysHere ? own : result.querySelector(".outcome");
  outcome.innerHTML = html;
  localize(outcome);
  if (staysHere) return outcome.scrollIntoView({ block: "nearest" });
  dialog?.close();
  if (html) {
    result.querySelector("h2").textContent = form.dataset.title;
    result.showModal();
  } else if (form.dataset.then) {
    sessionStorage.setItem("announcement", form.dataset.done);
    return location.assign(form.dataset.then);
  }
  if (!failed || isPartial) await renew("main");
  if (!html) announce(form.dataset.done);
}

document.addEventListener("submit", async (event) => {
  const form = event.target;
  if (form.getAttribute("method") === "get") return;
  event.preventDefault();
  if (form.ariaBusy) return;
  form.ariaBusy = "true";
  // `form.action` would be a field of that name.
  const urls = form.dataset.adds === "chosen" ? chosen() : [form.getAttribute("action")];
  try {
    if (form.matches(".user")) return await ask(urls[0], { method: "POST" });
    let answer = {};
    for (const url of urls) {
      if (!answer.failed) answer = await perform(url, fieldsOf(form));
    }
    await conclude(form, answer);
  } catch {
    announce("The server did not answer. Reload the page to see what was done.");
  } finally {
    form.ariaBusy = null;
  }
});

/** @param {HTMLButtonElement} button */
async function copy(button) {
  const input = button.parentElement.querySelector("input");
  input.select();
  // Browsers offer the clipboard only on HTTPS and localhost.
  if (navigator.clipboard) await navigator.clipboard.writeText(input.value);
  else document.execCommand("copy");
  button.textContent = "Copied";
}

document.addEventListener("click", (event) => {
  const button = event.target.closest("button");
  if (button?.matches("[data-open]")) button.nextElementSibling.showModal();
  else if (button?.matches("[data-close]")) button.closest("dialog").close();
  else if (button?.matches("[data-copy]")) copy(button);
  else if (button?.matches("[data-menu]")) button.ariaExpanded = String(button.ariaExpanded !== "true");
  else if (button?.matches("[data-pause]")) button.ariaPressed = String(button.ariaPressed !== "true");
});

document.addEventListener("change", ({ target }) => {
  if (target.matches("[data-all]"))
    for (const box of document.querySelectorAll("[data-choice]")) box.checked = target.checked;
  if (target.matches(".choice input")) document.querySelector('[data-open="chosen"]').disabled = !chosen().length;
  if (target.matches('.search [type="checkbox"]')) target.form.requestSubmit();
});

// A secret must not stay in the page.
result.addEventListener("close", () => result.querySelector(".outcome").replaceChildren());
document.addEventListener("uploaded", () => renew("main", () => !document.querySelector("main dialog[open]")));

/** Nothing moves under someone who is using it. @param {HTMLElement} live */
async function follow(live) {
  const isFree = () =>
    !document.hidden &&
    !document.querySelector('[data-pause][aria-pressed="true"]') &&
    !live.contains(document.activeElement) &&
    getSelection().isCollapsed;
  for (;;) {
    await new Promise((resume) => setTimeout(resume, live.dataset.live * 1000));
    if (isFree()) await renew("#live", isFree).catch(() => announce("The server does not answer."));
  }
}

localize(document);
announce(sessionStorage.getItem("announcement") ?? "");
sessionStorage.removeItem("announcement");
document.querySelectorAll("#live").forEach(follow);
