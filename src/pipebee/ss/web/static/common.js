// What every part of the page uses: the server, elements and numbers.
import { Client } from "./client.js";

export const token = new URL(import.meta.url).pathname.split("/")[2];
export let server = new Client(location.href, token);

// After a restart, another tab brings the new token, and unsaved work here can still be saved.
addEventListener("storage", (event) => {
  if (event.key === "token" && event.newValue) server = new Client(location.href, event.newValue);
});

/** An element. A string among its children is always text. */
export function h(name, properties, ...children) {
  const [tag, ...classes] = name.split(".");
  const element = document.createElement(tag);
  if (classes.length) element.className = classes.join(" ");
  return Object.assign(fill(element, children), properties);
}

/** Replace the children of an element, leaving out those that are false or empty. */
export function fill(element, ...children) {
  const fragment = new DocumentFragment();
  for (const child of children.flat(3)) if (child) fragment.append(child);
  element.replaceChildren(fragment);
  return element;
}

export const link = (tab, name) => `#/${tab}/${name.split("/").map(encodeURIComponent).join("/")}`;
const digits = (key, value) => (typeof value === "bigint" ? JSON.rawJSON(value) : value);
export const asText = (value, indent) => (typeof value === "string" ? value : JSON.stringify(value, digits, indent));
export const count = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
export const cut = (text, length) => (text.length > length ? `${text.slice(0, length)}…` : text);

export function dollars(usd) {
  if (usd === null) return "unknown";
  return `$${usd.toLocaleString("en", { minimumFractionDigits: 2, maximumFractionDigits: usd < 0.001 ? 6 : 4 })}`;
}

/** A label and an amount. More than `usd` may be owed for a request that was under way, or for a tool's. */
export const cost = ({ usd, most_usd }) =>
  usd !== null && most_usd > usd + 1e-6 ? ["Cost, at most", dollars(most_usd)] : ["Cost", dollars(usd)];

export function explain(error) {
  if (error.status === 401)
    return "ss-web was started again, with a new token. Open the address that it printed in a new tab, then try again here.";
  return error.name === "TypeError" ? "Cannot reach ss-web. Is it still running?" : error.message;
}

export const failure = (error) => h("p.notice.bad", { role: "alert" }, explain(error));

/**
 * A streamed request that can be stopped. A browser keeps only six connections to a server, and streams may hold them
 * all, so stopping hangs up: a request to stop could wait behind the very runs that it is to end.
 */
export class Job {
  #aborter = new AbortController();
  #name;

  /** `options` are for the client's `run` or `create`. */
  constructor(onEvent) {
    this.options = {
      signal: this.#aborter.signal,
      onEvent: (event) => (event.event === "started" ? (this.#name = event.run) : onEvent(event)),
    };
  }

  stop = () => this.#aborter.abort();

  wasStopped(error) {
    return error.exit_status === 130 || this.#aborter.signal.aborted;
  }

  /** What the job had used when it ended with `error`, if that can be found. */
  async usage(error) {
    if (error.usage || !this.#name) return error.usage;
    return (await server.stop(this.#name).catch(() => ({}))).usage;
  }
}
