// Where the reader is. It all lives after the #, so every view has a link.

export function here() {
  const [path, query] = location.hash.slice(1).split("?");
  return { path: path || "/", query: Object.fromEntries(new URLSearchParams(query)) };
}

export function link(path, query = {}) {
  const given = new URLSearchParams(Object.entries(query).filter(([, value]) => value));
  return `#${path}${given.size ? `?${given}` : ""}`;
}

export const runLink = (run, span) => link("/run", { id: run, span });

/** Change the address without adding to the history. */
export function amend(changes) {
  const { path, query } = here();
  history.replaceState(null, "", link(path, { ...query, ...changes }));
}
