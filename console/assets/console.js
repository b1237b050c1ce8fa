// Every page works without this script. It keeps a page up to date by asking for it again,
// and replacing the regions that have data-live, unless the reader is busy with one.
"use strict";

const longestAnswer = 10_000, afterRefusal = 3000;
// For so long after the pointer has moved, what lies under it stays where it is.
const aiming = 1500;

const liveSwitch = document.getElementById("live");
const unreachable = document.getElementById("unreachable");
const main = () => document.getElementById("main");
const all = (selector, within = document) => [...within.querySelectorAll(selector)];

// A page that only waits for something, such as a count, has no switch.
const waits = () => ["confirm", "change", "message"].includes(main().dataset.view);
const wanted = () => !document.hidden && (waits() || liveSwitch.ariaPressed === "true");

let timer, asking = false, pointerMoved = -Infinity;

function schedule(delay = Number(main().dataset.refresh)) {
  clearTimeout(timer);
  const live = main().dataset.refresh !== "0";
  liveSwitch.hidden = !live || waits();
  if (live && wanted()) timer = setTimeout(refresh, delay);
}

async function refresh() {
  if (asking) return;
  asking = true;
  try {
    // The address of the page may have a password in it, which fetch refuses.
    const address = location.origin + location.pathname + location.search;
    const response = await fetch(address, { signal: AbortSignal.timeout(longestAnswer) });
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    // What has no view is from a proxy or a login.
    const ours = page.querySelector("main[data-view]");
    unreachable.hidden = Boolean(ours);
    if (ours && wanted()) update(page, response.status);
  } catch {
    unreachable.hidden = false;
  }
  asking = false;
  schedule();
}

// Only the process that runs a change knows it, so a few answers that it is unknown are passed over.
const unknownAnswers = 10;
let unknown = 0;

function update(page, status) {
  const next = page.getElementById("main");
  unknown = status === 404 && main().dataset.view === "change" ? unknown + 1 : 0;
  if (unknown > 0 && unknown < unknownAnswers) return;

  // What is refused now may be back after a deploy, or a new login.
  if (next.dataset.view === "refusal") next.dataset.refresh = afterRefusal;
  if (next.dataset.view !== main().dataset.view) {
    document.title = page.title;
    main().replaceWith(next);
  }
  let held = false;
  for (const region of all("[data-live]")) {
    const newer = page.getElementById(region.id);
    if (!newer || newer.innerHTML === shown.get(region)) continue;
    if (inUse(region)) held = true;
    else replace(region, newer);
  }
  // The last answer may be the one that was held back, so the page must ask again.
  if (!held || next.dataset.refresh !== "0") main().dataset.refresh = next.dataset.refresh;
  showTicked();
}

// shown has each region's markup as it came, before the reader or this script changed it.
const shown = new WeakMap(all("[data-live]").map((region) => [region, region.innerHTML]));

function inUse(region) {
  const selection = getSelection();
  return (
    region.querySelector(":checked") ||
    (!selection.isCollapsed && selection.containsNode(region, true)) ||
    region.querySelector(":is(a, button, summary):active") ||
    (performance.now() - pointerMoved < aiming && region.querySelector(":is(tr, li):hover"))
  );
}

// identity tells a control from the others in its region, and stays the same in the next answer.
const identity = (control) =>
  [control.tagName, control.getAttribute("href"), control.form?.getAttribute("action"), control.value, control.parentElement.id].join(" ");

function replace(region, newer) {
  const focused = region !== document.activeElement && region.contains(document.activeElement) && identity(document.activeElement);
  const opened = all("details[open]", region).map((details) => details.id);
  shown.set(region, newer.innerHTML);
  region.replaceChildren(...newer.childNodes);
  for (const details of all("details", region)) details.open = opened.includes(details.id);
  if (focused) {
    region.tabIndex = -1;
    const same = all("a[href], button, input, summary", region).find((control) => identity(control) === focused);
    (same ?? region).focus({ preventScroll: true });
  }
}

function showTicked() {
  const label = document.querySelector("[data-ticked]");
  if (!label) return;
  const boxes = all("input[name=id]");
  const ticked = boxes.filter((box) => box.checked).length;
  label.textContent = `${ticked} selected`;
  for (const button of all("button", label.parentElement)) button.disabled = ticked === 0;
  Object.assign(document.querySelector("[data-all]"), { checked: ticked === boxes.length, indeterminate: ticked > 0 && ticked < boxes.length });
}

document.addEventListener("change", ({ target }) => {
  if (target.matches("[data-all]")) for (const box of all("input[name=id]")) box.checked = target.checked;
  showTicked();
});

// A filter's empty fields stay out of the address.
document.addEventListener("formdata", ({ target, formData }) => {
  if (target.method === "get") for (const [name, value] of [...formData]) if (value === "") formData.delete(name);
}, true);

document.addEventListener("click", ({ target }) => {
  if (target.matches("[data-back]")) history.back();
});

liveSwitch.addEventListener("click", () => {
  liveSwitch.ariaPressed = String(liveSwitch.ariaPressed !== "true");
  schedule(0);
});

document.addEventListener("pointermove", () => (pointerMoved = performance.now()));
document.addEventListener("visibilitychange", () => schedule(0));
addEventListener("pageshow", showTicked);

document.documentElement.classList.add("has-script");
schedule();
