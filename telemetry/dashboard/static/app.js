// This module starts the live dashboard, picks the page for the URL and keeps it up to date.

import { decide, fetchView } from "./api.js";
import { batchesPage } from "./batches.js";
import { comparePage } from "./compare.js";
import { conversationPage, conversationsPage } from "./conversations.js";
import { draw, h } from "./dom.js";
import { workersPage } from "./fleet.js";
import { inboxPage } from "./inbox.js";
import { poll } from "./poll.js";
import { currentRoute, runLink, updateQuery } from "./route.js";
import { runPage } from "./run.js";
import { runsPage } from "./runs.js";
import { setUpThemeButton } from "./theme.js";

const RESTARTED_MESSAGE =
  "The dashboard was restarted. Open its new address in another tab, and this one carries on.";
const allRunsLink = () => h("p", h("a", { href: "#/" }, "All runs"));
const ERROR_PAGES = {
  400: ({ message }) => [h("h1", "This link makes no sense"), h("p", message), allRunsLink()],
  401: () => [
    h("h1", "This page needs its token"),
    h(
      "p",
      "Open the address that ",
      h("code", "supervisor dashboard"),
      " printed, which is new at each start.",
    ),
    h("p", "If you open it in another tab, this one carries on."),
  ],
  404: () => [
    h("h1", currentRoute().path === "/conversation" ? "No such conversation" : "No such run"),
    h(
      "p",
      "This store has no ",
      h(
        "code",
        Object.values(currentRoute().query)
          .slice(0, currentRoute().path === "/compare" ? 2 : 1)
          .join(" or no "),
      ),
      ". It may have been pruned, or be in another store.",
    ),
    allRunsLink(),
  ],
};

const byId = (id) => document.getElementById(id);
const main = byId("page");
let pagePoller, inboxPoller, toastTimer;
let inboxPages = 1;

function toast(text) {
  byId("toast").textContent = text;
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => (byId("toast").textContent = ""), 6000);
}

/** Shows the error's message in the banner, or hides the banner if there is no error. */
function showError(error) {
  byId("trouble").hidden = !error;
  byId("trouble").textContent = error?.message ?? "";
}

const actions = {
  async decide(decision) {
    const { next } = await decide(decision);
    toast(decision.action === "resume" ? next : `Recorded. ${next}`);
    pagePoller.refresh();
    inboxPoller?.refresh();
  },
  fetchDecision: async ({ run, id }) => (await fetchView("decision", { run, request: id })).text,
  async startFork(run, at, model) {
    const made = await decide({ run, request: at, action: "fork", text: model });
    toast(`Forked. ${made.next}`);
    location.hash = runLink(made.run);
  },
  showMore() {
    inboxPages++;
    pagePoller.refresh();
  },
  async copyLink() {
    await navigator.clipboard.writeText(`${location.origin}/${location.hash}`);
    toast("Link copied, without your token.");
  },
};

function showRequestCount(data) {
  byId("waiting").hidden = !data.requests.length;
  byId("waiting").textContent = `${data.requests.length}${data.more ? "+" : ""}`;
}

const fetchInbox = () => fetchView("inbox", { pages: inboxPages });

function watchInbox() {
  inboxPoller ??= poll(2000, fetchInbox, showRequestCount, () => {});
}

/** Polls for the current page's data, and shows a banner or an error page when that fails. */
function pollPage(milliseconds, fetchData, show) {
  let hasOpened = false;
  const onAnswer = (answer) => {
    hasOpened = true;
    showError(null);
    if (answer) show(answer);
    // The inbox count starts late, so that its query does not delay the first page.
    if (!inboxPoller) setTimeout(watchInbox, 400);
  };
  const onError = (error) => {
    // The page and any typed text stay as they are until another tab renews the token.
    if (error.status === 401 && hasOpened) return showError({ message: RESTARTED_MESSAGE });
    const errorPage = ERROR_PAGES[error.status]?.(error);
    showError(errorPage ? null : error);
    if (errorPage) draw(main, h("section.empty", errorPage));
  };
  return poll(milliseconds, fetchData, onAnswer, onError);
}

function openRun({ id: run = "" }) {
  const show = runPage(main, { ...actions, details: (span) => fetchView("span", { run, span }) });
  let seen = "";
  // An error page may replace the run, so after a failure the whole run is fetched again.
  const fetchData = () =>
    fetchView("run", { run, seen }).catch((error) => {
      seen = "";
      throw error;
    });
  return pollPage(500, fetchData, (data) => {
    seen = data.version;
    show(data);
  });
}

function openInbox() {
  return pollPage(1000, fetchInbox, (data) => {
    showRequestCount(data);
    inboxPage(main, data, actions);
  });
}

function openRuns() {
  const filter = (changes) => {
    updateQuery({ offset: 0, cause: "", ...changes });
    pagePoller.refresh();
  };
  // A batch's totals cover all its rows, so they are fetched apart and never delay the list.
  let batch, isFetchingBatch, latest;
  async function fetchBatch(id) {
    isFetchingBatch = true;
    const asker = pagePoller;
    const found = await fetchView("batches", { batch: id }).catch(() => null);
    isFetchingBatch = false;
    if (!found || pagePoller !== asker) return;
    [batch] = found.batches;
    runsPage(main, { ...latest, batch }, filter);
  }
  const show = (data) => {
    latest = data;
    runsPage(main, { ...data, batch }, filter);
    if (currentRoute().query.batch && !isFetchingBatch) fetchBatch(currentRoute().query.batch);
  };
  return pollPage(1500, () => fetchView("runs", currentRoute().query), show);
}

function openConversation({ id = "" }) {
  let pages = 1;
  const showMore = () => {
    pages++;
    pagePoller.refresh();
  };
  const show = (data) => conversationPage(main, data, showMore);
  return pollPage(1500, () => fetchView("conversation", { id, pages }), show);
}

function openComparison({ a = "", b = "" }) {
  const views = [];
  const fetchOne = async (run, side) => {
    views[side] =
      (await fetchView("run", { run, seen: views[side]?.version ?? "" })) ?? views[side];
    return views[side];
  };
  const show = comparePage(main, (run, span) => fetchView("span", { run, span }));
  return pollPage(1000, () => Promise.all([a, b].map(fetchOne)), show);
}

/** Returns a function that opens a page which draws one view and has no state of its own. */
const simply = (view, page) => () =>
  pollPage(
    3000,
    () => fetchView(view),
    (data) => page(main, data),
  );

/** For each path, the function that opens its page, and the path of its tab. */
const PAGES = new Map([
  ["/run", [openRun, "/"]],
  ["/compare", [openComparison, "/"]],
  ["/inbox", [openInbox, "/inbox"]],
  ["/conversations", [simply("conversations", conversationsPage), "/conversations"]],
  ["/conversation", [openConversation, "/conversations"]],
  ["/batches", [simply("batches", batchesPage), "/batches"]],
  ["/workers", [simply("workers", workersPage), "/workers"]],
]);

function openPage() {
  const { path, query } = currentRoute();
  pagePoller?.stop();
  showError(null);
  main.replaceChildren();
  const [open, tab] = PAGES.get(path) ?? [openRuns, query.batch ? "/batches" : "/"];
  for (const each of document.querySelectorAll(".top nav a"))
    each.ariaCurrent = each.hash === `#${tab}` ? "page" : null;
  pagePoller = open(query);
}

addEventListener("hashchange", () => {
  openPage();
  main.focus({ preventScroll: true });
});
setUpThemeButton(byId("theme"));
openPage();
