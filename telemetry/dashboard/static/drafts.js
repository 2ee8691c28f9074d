// This module keeps what a person has typed, so that it survives a visit to another page.

const drafts = new Map();

/** Returns the draft under this key, an object that its form may change. */
export function draftOf(key) {
  if (!drafts.has(key)) drafts.set(key, {});
  return drafts.get(key);
}

export const dropDraft = (key) => drafts.delete(key);
