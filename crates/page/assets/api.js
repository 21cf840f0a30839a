// Requests to the server that sent the page.

import { queryOf } from "./route.js";

const PATIENCE_MS = 60_000;

/** The server's own answer, where any other error means that it was not reached. */
export class Refusal extends Error {}

/**
 * @template {keyof Documents} Name
 * @param {Name} name @param {Params} [params] @param {number} [patience] in milliseconds
 * @returns {Promise<Documents[Name]>}
 */
export async function get(name, params = {}, patience = PATIENCE_MS) {
  // A page that was opened with a password in its URL may not put one in a request's.
  const url = `${location.origin}${location.pathname.replace(/[^/]*$/, "")}api/v1/${name}${queryOf(params)}`;
  const response = await fetch(url, { signal: AbortSignal.timeout(patience) });
  if (response.ok) return response.json();
  const body = await response.json().catch(() => null);
  throw body?.error ? new Refusal(body.error) : new Error(`status ${response.status}`);
}

/**
 * The newest that are known up to a moment, oldest first. With a `target`, a history is searched whole for it.
 * @param {Status} status @param {string | undefined} until @param {number} limit @param {string} [target]
 */
export async function getEvents(status, until, limit, target) {
  if (status.history) return (await get("history/events", { until, limit, target })).events;
  const { events } = await get("events", { limit: until ? 10 * limit : limit });
  return events.filter((event) => !until || !(Date.parse(event.time) > Date.parse(until))).slice(-limit);
}
