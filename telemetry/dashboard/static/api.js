// This module calls the dashboard's HTTP API with the access token.

import { readStored, writeStored } from "./storage.js";

const LARGEST_BODY = 1_000_000;

// The token arrives in the URL. Once the server accepts it, it moves to local storage, which is
// separate for each port, so that links without a token also work in this browser.
let urlToken = new URLSearchParams(location.search).get("token");

/**
 * Switches to the stored token, which any tab may renew, and removes the token from the address bar
 * so that it is not copied with a link.
 */
function forgetUrlToken() {
  urlToken = null;
  history.replaceState(null, "", `/${location.hash}`);
}

async function callApi(path, options = {}) {
  const token = urlToken ?? readStored("token") ?? "";
  const headers = { Authorization: `Bearer ${encodeURIComponent(token)}` };
  const response = await fetch(`/api/${path}`, { ...options, headers }).catch(() => {
    throw new Error("The dashboard is not answering. Is supervisor dashboard still running?");
  });
  if (response.status === 401 && (readStored("token") ?? token) !== token) {
    forgetUrlToken();
    return callApi(path, options);
  }
  if (response.status !== 401 && token === urlToken && writeStored("token", token))
    forgetUrlToken();
  if (response.status === 204) return null;
  const data = await response.json().catch(() => null);
  if (response.ok && data) return data;
  const error = new Error(data?.error ?? "The dashboard failed. Its terminal says why.");
  throw Object.assign(error, { status: response.status });
}

export const fetchView = (name, query = {}) => callApi(`${name}?${new URLSearchParams(query)}`);

export async function decide(decision) {
  const body = new Blob([JSON.stringify(decision)]);
  // The server would close the connection in the middle of the upload, and its reason be lost.
  if (body.size > LARGEST_BODY)
    throw new Error("That is too long: a decision may have up to 1 MB. Shorten it.");
  return callApi("decide", { method: "POST", body });
}
