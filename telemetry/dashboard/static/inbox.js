// This module draws the inbox page, which lists every request that waits for a person.

import { draw, h } from "./dom.js";
import { requestCard } from "./request.js";
import { requestsToShow, updateAndPauseForms } from "./request_list.js";

export function inboxPage(main, { requests: open, more }, actions) {
  const requests = requestsToShow(main, open, more);
  document.title = "Inbox · trio-supervisor";
  if (!requests.length) {
    return draw(
      main,
      h(
        "section.empty",
        h("h1", "Nothing is waiting for you"),
        h("p", "Calls and plans that need approval, questions, and effects in doubt appear here."),
      ),
    );
  }
  updateAndPauseForms(main, () =>
    draw(
      main,
      h(
        "div.inbox.stack",
        h("h1", "Inbox"),
        requests.map((request) => requestCard(request, actions)),
        more &&
          h(
            "p.nothing",
            "These are the oldest, and more are waiting. ",
            h("button", { onclick: actions.showMore }, "Show more"),
          ),
      ),
    ),
  );
}
