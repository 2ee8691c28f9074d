// Talking to the server.

// The browser keeps the token for this port alone, so that a link without it opens here too.
const given = new URLSearchParams(location.search).get("token");

async function call(path, options = {}) {
  const token = given ?? localStorage.getItem("token") ?? "";
  const headers = { Authorization: `Bearer ${encodeURIComponent(token)}` };
  const response = await fetch(`/api/${path}`, { ...options, headers }).catch(() => {
    throw new Error("The dashboard is not answering. Is `supervisor dashboard` still running?");
  });
  if (response.status === 204) return null;
  const data = await response.json().catch(() => ({}));
  if (response.ok) {
    localStorage.setItem("token", token);
    return data;
  }
  const error = new Error(data.error ?? "The dashboard failed. Its terminal says why.");
  throw Object.assign(error, { status: response.status });
}

export const view = (name, query = {}) => call(`${name}?${new URLSearchParams(query)}`);

export const decide = (decision) => call("decide", { method: "POST", body: JSON.stringify(decision) });
