// The data that the page carries.
import { byId } from "./dom.js";

/** @type {RawDetail} */
export const detail = JSON.parse(byId("data").textContent);

/** @type {Place[]} */
export const places = detail.places.map(({ name, caller, source, spent }) => ({
  // An idle thread is booked to the function around it, but is not running that.
  name: `${spent === "openmp" ? "OpenMP in " : ""}${detail.names[name]}`,
  caller: detail.names[caller],
  source: detail.names[source],
  spent,
}));
