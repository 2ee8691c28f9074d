// Talking to the server.

import { recall, remember } from "./storage.js";

// The browser keeps the token for this port alone, so that a link without it opens here too.
let given = new URLSearchParams(location.search).get("token");

/** From now on use the kept token, which any tab may renew, and leave none to be copied. */
function dropGiven() {
  given = null;
  history.replaceState(null, "", `/${location.hash}`);
}

async function call(path, options = {}) {
  const token = given ?? recall("token") ?? "";
  const headers = { Authorization: `Bearer ${encodeURIComponent(token)}` };
  const response = await fetch(`/api/${path}`, { ...options, headers }).catch(() => {
    throw new Error("The dashboard is not answering. Is supervisor dashboard still running?");
  });
  if (response.status === 401 && (recall("token") ?? token) !== token) {
    dropGiven();
    return call(path, options);
  }
  if (response.status !== 401 && token === given && remember("token", token)) dropGiven();
  if (response.status === 204) return null;
  const data = await response.json().catch(() => null);
  if (response.ok && data) return data;
  const error = new Error(data?.error ?? "The dashboard failed. Its terminal says why.");
  throw Object.assign(error, { status: response.status });
}

export const view = (name, query = {}) => call(`${name}?${new URLSearchParams(query)}`);

export const decide = (decision) => call("decide", { method: "POST", body: JSON.stringify(decision) });
