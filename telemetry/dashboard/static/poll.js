// Asking again and again, for as long as someone is looking.

const SLOW = 5000; // milliseconds. The server waits out a store that is down, and says nothing.

/** `ask` fetches and `show` draws. An answer that a later question has overtaken is dropped. */
export function poll(milliseconds, ask, show, fail) {
  let timer;
  let turn = 0;
  async function now() {
    clearTimeout(timer);
    const mine = ++turn;
    if (mine === 1 || !document.hidden) {
      const late = new Error("The dashboard or its store is slow to answer, so this page may be out of date.");
      const warning = setTimeout(() => mine === turn && fail(late), SLOW);
      try {
        const answer = await ask();
        if (mine === turn) show(answer);
      } catch (error) {
        if (mine === turn) fail(error);
      }
      clearTimeout(warning);
    }
    if (mine === turn) timer = setTimeout(now, milliseconds);
  }
  function stop() {
    clearTimeout(timer);
    turn++;
  }
  now();
  return { now, stop };
}
