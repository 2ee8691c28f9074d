// This module wraps local storage, which throws on any access if the browser blocks site data.

export function readStored(name) {
  try {
    return localStorage.getItem(name);
  } catch {
    return null;
  }
}

/** Stores the value, and returns whether that succeeded. */
export function writeStored(name, value) {
  try {
    localStorage.setItem(name, value);
    return true;
  } catch {
    return false;
  }
}
