// The map, as a view of its own.

import { Refusal, get } from "./api.js";
import { h } from "./dom.js";
import { mapPanel } from "./map-panel.js";
import { menu } from "./parts.js";
import { shortened } from "./words.js";

/** @param {Route["params"]} params @returns {Promise<View>} */
export async function mapView({ at, open, filter, job, finding }) {
  /** @type {string | undefined} */
  let problem;
  // A half-typed host list, or a job that has ended, must not take the map away.
  const plain = (/** @type {unknown} */ error) => {
    if (!(error instanceof Refusal) || !(filter || job)) throw error;
    problem = error.message;
    return get("map", { at, open });
  };
  const [map, { jobs }] = await Promise.all([get("map", { at, open, filter, job, finding }).catch(plain), get("jobs", { at })]);
  const options = jobs.map(({ id, name }) => [id, shortened(`Job ${id} ${name ?? ""}`, 32)]);
  const draw = () => {
    const tools = (jobs.length > 0 || Boolean(job)) && menu("Light up a job's links", "job", job, [["", "Light up a job…"], ...options]);
    return [h("h1.unseen", {}, "Map"), mapPanel(map, { isPage: true, tools, problem })];
  };
  return { title: "Map", head: map, draw };
}
