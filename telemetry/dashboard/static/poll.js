// Asking again and again, for as long as someone is looking.

/** `ask` fetches and `show` draws. An answer that a later question has overtaken is dropped. */
export function poll(milliseconds, ask, show, fail) {
  let timer;
  let turn = 0;
  async function now() {
    clearTimeout(timer);
    const mine = ++turn;
    if (mine === 1 || !document.hidden) {
      try {
        const answer = await ask();
        if (mine === turn) show(answer);
      } catch (error) {
        if (mine === turn) fail(error);
      }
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
