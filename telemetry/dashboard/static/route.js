// This module reads and writes the route, which is in the URL fragment so every view has a link.

export function currentRoute() {
  const [path, query] = location.hash.slice(1).split("?");
  return { path: path || "/", query: Object.fromEntries(new URLSearchParams(query)) };
}

export function link(path, query = {}) {
  const params = new URLSearchParams(Object.entries(query).filter(([, value]) => value));
  return `#${path}${params.size ? `?${params}` : ""}`;
}

export const runLink = (run, span) => link("/run", { id: run, span });

/** Changes the query of the current route without adding an entry to the browser's history. */
export function updateQuery(changes) {
  const { path, query } = currentRoute();
  history.replaceState(null, "", link(path, { ...query, ...changes }));
}
