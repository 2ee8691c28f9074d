// This module prevents mistaken clicks when the list of requests changes while a person uses it.

export const requestKey = ({ run, id }) => `${run} ${id}`;

/**
 * Returns the requests to draw, with new ones last. A request that was settled elsewhere stays if
 * the user had begun to decide it, so that they see what happened. It also stays while the pointer
 * is over the inbox, so that another Approve button does not move under the pointer. If `isPartial`
 * is true, a request that is missing from `requests` may still be open.
 */
export function requestsToShow(main, requests, isPartial = false) {
  const open = new Map(requests.map((request) => [requestKey(request), request]));
  const kept = new Map();
  for (const form of main.querySelectorAll(".decision")) {
    const key = requestKey(form.request);
    const stage = form.stage();
    form.settle(!open.has(key) && !isPartial);
    if (open.has(key) || stage === "begun" || (stage !== "sent" && form.closest(".inbox:hover"))) {
      kept.set(key, form.request);
    }
  }
  return [...new Map([...kept, ...open]).values()];
}

/**
 * Calls `change` to update the page, then briefly disables each form that may have moved under the
 * pointer: every new form, or all forms if one was removed. A click that was meant for another
 * request then does nothing.
 */
export function updateAndPauseForms(main, change) {
  const forms = () => [...main.querySelectorAll(".decision")];
  const [before, isFirstDraw] = [forms(), !main.firstChild];
  change();
  const anyRemoved = before.some((form) => !form.isConnected);
  const known = new Set(before);
  for (const form of isFirstDraw ? [] : forms()) if (anyRemoved || !known.has(form)) form.pause();
}
