// Which requests to draw, when someone else may settle one at any moment.

export const keyOf = ({ run, id }) => `${run} ${id}`;

/**
 * The open requests, new ones last. One that has gone stays while its reader was deciding it, so
 * that they learn of it, and while they point into the inbox, so that no other Approve button
 * slides under their click. With `isPartial`, one that is not listed may still be open.
 */
export function lingering(main, requests, isPartial = false) {
  const open = new Map(requests.map((request) => [keyOf(request), request]));
  const drawn = new Map();
  for (const form of main.querySelectorAll(".decision")) {
    const key = keyOf(form.request);
    const stage = form.stage();
    form.settle(!open.has(key) && !isPartial);
    if (open.has(key) || stage === "begun" || (stage !== "sent" && form.closest(".inbox:hover"))) {
      drawn.set(key, form.request);
    }
  }
  return [...new Map([...drawn, ...open]).values()];
}

/**
 * Change the page, then pause each form that may have come under the pointer: a new one, and all of
 * them if one has gone. A click that was meant for another request then does nothing.
 */
export function steadily(main, change) {
  const forms = () => [...main.querySelectorAll(".decision")];
  const [before, isFirst] = [forms(), !main.firstChild];
  change();
  const hasLost = before.some((form) => !form.isConnected);
  const known = new Set(before);
  for (const form of isFirst ? [] : forms()) if (hasLost || !known.has(form)) form.pause();
}
