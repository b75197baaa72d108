// The room page. All that comes from the service is written as text, and never as HTML.
/* global AbortSignal, document, location, EventSource, fetch, setInterval, setTimeout */

/**
 * @typedef {{ text: string, label?: string, parts?: Words[] }} Words
 * @typedef {{ wallet: string, checkedAt: string, expiresAt: string }} Seat
 * @typedef {{ rule: Words, sessionId?: string, capacity: number, expiresAt: string, epoch: number,
 *   watch?: { status: string, reason?: string }, members: Seat[] }} View
 * @typedef {{ event: string, at: string, wallet?: string, reason?: string }} RoomEvent
 */

const API = "../api/skyeskiff";
const MAX_EVENTS = 50;
// A paused watch sends no event, and receipts age.
const REFRESH_MS = 10_000;
const LEAST_PAUSE_MS = 500;

/** @type {Record<string, string>} */
const PHRASES = {
  joined: "joined",
  started: "The session started",
  ejected: "was ejected: it no longer qualifies",
  kicked: "was kicked by the creator",
  left: "left",
  reverified: "Members were checked again",
  moved: "The encrypted channel moved",
  closed: "The room closed",
};

const channel = location.pathname.split("/").at(-1);
const relativeTime = new Intl.RelativeTimeFormat("en", { style: "short" });
/** @type {EventSource | undefined} */
let events;
/** @type {string | undefined} */
let lastEventId;
let isRefreshing = false;
let isStale = false;
let hasEnded = false;

/** @param {string} id */
const part = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/**
 * @param {string} tag
 * @param {string} className
 * @param {(Node | string)[]} children
 */
function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

/**
 * @param {string} time
 * @param {number} now
 */
function relative(time, now) {
  const seconds = (Date.parse(time) - now) / 1000;
  /** @type {[Intl.RelativeTimeFormatUnit, number][]} */
  const units = [["day", 86_400], ["hour", 3600], ["minute", 60]];
  const unit = units.find(([, length]) => Math.abs(seconds) >= 1.5 * length);
  if (unit) return relativeTime.format(Math.round(seconds / unit[1]), unit[0]);
  return seconds > 1 ? "in a minute" : "just now";
}

/**
 * @param {Words} words
 * @returns {HTMLElement}
 */
function outline({ text, label, parts }) {
  const item = element("li", "", text);
  if (label) item.append(element("small", "", "Its creator calls it ", element("q", "", label)));
  if (parts) item.append(element("ul", "", ...parts.map(outline)));
  return item;
}

/**
 * @param {Seat} seat
 * @param {number} now
 */
function row({ wallet, checkedAt, expiresAt }, now) {
  const isFresh = Date.parse(expiresAt) > now;
  const state = element("b", isFresh ? "good" : "bad", isFresh ? "Fresh" : "Expired");
  const times = ` · checked ${relative(checkedAt, now)}${isFresh ? ` · expires ${relative(expiresAt, now)}` : ""}`;
  return element("li", "", element("code", "", wallet), element("small", "", state, times));
}

/**
 * @param {string} text
 * @param {"good" | "bad" | ""} mood
 */
function showStatus(text, mood) {
  Object.assign(part("status"), { textContent: text, className: `badge ${mood}` });
}

/**
 * @param {View} view
 * @param {number} now
 */
function show({ rule, sessionId, capacity, expiresAt, watch, members }, now) {
  if (watch?.status === "paused") showStatus(`Watch paused: ${watch.reason?.replaceAll("_", " ")}`, "bad");
  else showStatus(sessionId ? "Live" : "Waiting for members", sessionId ? "good" : "");
  const checks = watch ? "watched by the service" : "checked again only on request";
  part("facts").textContent = `${members.length} of ${capacity} in · ${checks} · ends ${relative(expiresAt, now)}`;
  part("rule").replaceChildren(outline(rule));
  part("members").replaceChildren(...members.map((seat) => row(seat, now)));
  Object.assign(part("download"), { hidden: !sessionId, href: `${API}/session?id=${sessionId}` });
  document.querySelector("main")?.removeAttribute("hidden");
}

function showEnd() {
  hasEnded = true;
  showStatus("Closed", "bad");
  part("facts").textContent = "This room has ended, or never was.";
  part("roster").hidden = true;
}

/** @param {MessageEvent<string>} message */
function hear(message) {
  lastEventId = message.lastEventId;
  const { event, at, wallet } = /** @type {RoomEvent} */ (JSON.parse(message.data));
  const mood = event === "ejected" || event === "kicked" ? "bad" : "";
  const what = element("span", mood, wallet ? element("code", "", wallet, " ") : "", PHRASES[event]);
  part("events").prepend(element("li", "", what, element("time", "", new Date(at).toLocaleString())));
  part("events").children[MAX_EVENTS]?.remove();
  if (event === "closed") events?.close();
  refresh();
}

/**
 * A browser reconnects by itself, unless it was refused.
 * @param {number} epoch
 */
function listen(epoch) {
  if (events && events.readyState !== EventSource.CLOSED) return;
  events = new EventSource(`${API}/events?channelId=${channel}&after=${lastEventId ?? Math.max(0, epoch - MAX_EVENTS)}`);
  for (const name of Object.keys(PHRASES)) events.addEventListener(name, hear);
}

async function refresh() {
  isStale = isRefreshing;
  if (isRefreshing || hasEnded) return;
  isRefreshing = true;
  try {
    const answer = await fetch(`${channel}/view`, { signal: AbortSignal.timeout(REFRESH_MS) });
    if (answer.status === 404) return showEnd();
    if (!answer.ok) throw new Error(answer.statusText);
    const view = /** @type {View} */ (await answer.json());
    // By the service's clock, since a phone's may be wrong.
    show(view, Date.parse(answer.headers.get("date") ?? "") || Date.now());
    listen(view.epoch);
  } catch {
    showStatus("No connection: this may be out of date", "bad");
  } finally {
    setTimeout(() => {
      isRefreshing = false;
      if (isStale) refresh();
    }, LEAST_PAUSE_MS);
  }
}

refresh();
setInterval(refresh, REFRESH_MS);
