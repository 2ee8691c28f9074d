// This module polls the server while the tab is visible.

// While its store is down, the server waits and does not answer, so the page warns after this time.
const SLOW_MS = 5000;

/**
 * Calls `fetchData` repeatedly and passes each answer to `show`. An answer is dropped if a newer
 * request has started since. Returns `refresh`, which polls at once, and `stop`.
 */
export function poll(milliseconds, fetchData, show, onError) {
  let timer;
  let latestRequest = 0;
  async function refresh() {
    clearTimeout(timer);
    const thisRequest = ++latestRequest;
    if (thisRequest === 1 || !document.hidden) {
      const slowError = new Error(
        "The dashboard or its store is slow to answer, so this page may be out of date.",
      );
      const slowTimer = setTimeout(
        () => thisRequest === latestRequest && onError(slowError),
        SLOW_MS,
      );
      try {
        const answer = await fetchData();
        if (thisRequest === latestRequest) show(answer);
      } catch (error) {
        if (thisRequest === latestRequest) onError(error);
      }
      clearTimeout(slowTimer);
    }
    if (thisRequest === latestRequest) timer = setTimeout(refresh, milliseconds);
  }
  function stop() {
    clearTimeout(timer);
    latestRequest++;
  }
  refresh();
  return { refresh, stop };
}
