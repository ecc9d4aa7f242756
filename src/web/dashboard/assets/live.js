// Keeps the parts of a page that are marked data-live up to date. Every page works without this.

const INTERVAL_MS = 2000;

/**
 * Replaces a part, and gives the keyboard's focus and the sideways scrolling back to it.
 * @param {Element} old
 * @param {Element} fresh
 */
function replace(old, fresh) {
  const selection = getSelection();
  if (selection && !selection.isCollapsed && old.contains(selection.anchorNode)) return;
  if (old.isEqualNode(fresh) || old.querySelector(":active")) return;
  /** @param {Element} part */
  const controls = (part) => Array.from(part.querySelectorAll("a, button, [tabindex], .tabs"));
  /** @param {Element} control */
  const purpose = (control) => control.getAttribute("href") ?? control.getAttribute("value");
  const before = controls(old).map((control) => ({
    purpose: purpose(control),
    focused: control === document.activeElement,
    left: control.scrollLeft,
    top: control.scrollTop,
  }));
  old.replaceWith(fresh);
  controls(fresh).forEach((control, index) => {
    const was = before[index];
    if (!was || was.purpose !== purpose(control) || !(control instanceof HTMLElement)) return;
    control.scrollTo(was.left, was.top);
    if (was.focused) control.focus({ preventScroll: true });
  });
}

/** @returns {Promise<boolean>} whether the server answered with this page */
async function refresh() {
  const response = await fetch(location.origin + location.pathname + location.search);
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  for (const old of Array.from(document.querySelectorAll("[data-live]"))) {
    const fresh = page.getElementById(old.id);
    if (fresh) replace(old, fresh);
  }
  return response.ok;
}

/** @returns {Promise<void>} */
async function follow() {
  const stale = document.getElementById("stale");
  if (!stale || !document.querySelector("[data-live]")) return;
  if (!document.hidden) stale.hidden = await refresh().catch(() => false);
  setTimeout(follow, INTERVAL_MS);
}

setTimeout(follow, INTERVAL_MS);

/**
 * Goes on with a search that has been cut short, and adds what it finds to the list.
 * @returns {Promise<void>}
 */
async function searchOn() {
  const link = document.getElementById("search-on");
  const found = document.getElementById("found");
  if (!(link instanceof HTMLAnchorElement) || !found) return;
  const response = await fetch(location.origin + link.pathname + link.search);
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  const more = page.getElementById("more");
  if (!more) return location.assign(link.href);
  found.querySelector("tbody")?.append(...Array.from(page.querySelectorAll("#found tbody tr")));
  found.hidden = !found.querySelector("tbody tr");
  document.getElementById("more")?.replaceWith(more);
  await searchOn();
}

searchOn().catch(() => document.querySelector("#more progress")?.remove());

const nextPart = document.getElementById("go-on");
if (nextPart instanceof HTMLFormElement) nextPart.submit();

// A reload should not tell of an action again.
const address = new URL(location.href);
if (address.searchParams.has("done")) {
  for (const name of ["done", "count", "skipped"]) address.searchParams.delete(name);
  history.replaceState(null, "", address.search || "./");
}

document.querySelector(".tabs [aria-current]")?.scrollIntoView({ block: "nearest", inline: "center" });

document.addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.target instanceof HTMLInputElement) return;
  if (event.target instanceof HTMLTextAreaElement) return;
  event.preventDefault();
  document.getElementById("find")?.focus();
});

const all = document.getElementById("select-all");
if (all instanceof HTMLInputElement) {
  all.parentElement?.removeAttribute("hidden");
  all.addEventListener("change", () => {
    for (const box of Array.from(document.querySelectorAll("input[form=selection]"))) {
      if (box instanceof HTMLInputElement) box.checked = all.checked;
    }
  });
}
