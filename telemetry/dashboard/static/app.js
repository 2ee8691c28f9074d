// The live dashboard: which page is shown, and keeping it fresh.

import { decide, view } from "./api.js";
import { draw, h } from "./dom.js";
import { inboxPage } from "./inbox.js";
import { poll } from "./poll.js";
import { amend, here } from "./route.js";
import { runPage } from "./run.js";
import { runsPage } from "./runs.js";
import { offerThemes } from "./theme.js";

const RESTARTED = "The dashboard was restarted. Open its new address in another tab, and this one carries on.";
const allRuns = () => h("p", h("a", { href: "#/" }, "All runs"));
const DEAD_ENDS = {
  400: ({ message }) => [h("h1", "This link makes no sense"), h("p", message), allRuns()],
  401: () => [h("h1", "This page needs its token"),
    h("p", "Open the address that ", h("code", "supervisor dashboard"), " printed, which is new at each start."),
    h("p", "If you open it in another tab, this one carries on.")],
  404: () => [h("h1", "No such run"),
    h("p", "This store has no run ", h("code", here().query.id), ". It may have been pruned, or be in another store."),
    allRuns()],
};

const byId = (id) => document.getElementById(id);
const main = byId("page");
let page, inbox, toastTimer;
let inboxPages = 1;

function toast(text) {
  byId("toast").textContent = text;
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => (byId("toast").textContent = ""), 6000);
}

function trouble(error) {
  byId("trouble").hidden = !error;
  byId("trouble").textContent = error?.message ?? "";
}

const actions = {
  async decide(decision) {
    const { next } = await decide(decision);
    toast(decision.action === "resume" ? next : `Recorded. ${next}`);
    page.now();
    inbox?.now();
  },
  decisionOn: async ({ run, id }) => (await view("decision", { run, request: id })).text,
  showMore() {
    inboxPages++;
    page.now();
  },
  async copyLink() {
    await navigator.clipboard.writeText(`${location.origin}/${location.hash}`);
    toast("Link copied, without your token.");
  },
};

function countRequests(data) {
  byId("waiting").hidden = !data.requests.length;
  byId("waiting").textContent = `${data.requests.length}${data.more ? "+" : ""}`;
}

const askInbox = () => view("inbox", { pages: inboxPages });

function watchInbox() {
  inbox ??= poll(2000, askInbox, countRequests, () => {});
}

function follow(milliseconds, ask, show) {
  let hasOpened = false;
  const fine = (answer) => {
    hasOpened = true;
    trouble(null);
    if (answer) show(answer);
    if (!inbox) setTimeout(watchInbox, 400); // so that its search never holds the first page up
  };
  const fail = (error) => {
    // What is on the page stays, with whatever was typed into it, until the token is renewed.
    if (error.status === 401 && hasOpened) return trouble({ message: RESTARTED });
    const instead = DEAD_ENDS[error.status]?.(error);
    trouble(instead ? null : error);
    if (instead) draw(main, h("section.empty", instead));
  };
  return poll(milliseconds, ask, fine, fail);
}

function openRun(run) {
  const show = runPage(main, { ...actions, details: (span) => view("span", { run, span }) });
  let seen = "";
  // After a failure, another page may stand where the run was drawn.
  const ask = () => view("run", { run, seen }).catch((error) => {
    seen = "";
    throw error;
  });
  return follow(500, ask, (data) => {
    seen = data.version;
    show(data);
  });
}

function openInbox() {
  return follow(1000, askInbox, (data) => {
    countRequests(data);
    inboxPage(main, data, actions);
  });
}

function openRuns() {
  const filter = (changes) => {
    amend({ offset: 0, ...changes });
    page.now();
  };
  return follow(1500, () => view("runs", here().query), (data) => runsPage(main, data, filter));
}

function open() {
  const { path, query } = here();
  page?.stop();
  trouble(null);
  main.replaceChildren();
  byId("to-inbox").ariaCurrent = path === "/inbox" ? "page" : null;
  byId("to-runs").ariaCurrent = path === "/inbox" ? null : "page";
  page = path === "/run" ? openRun(query.id ?? "") : path === "/inbox" ? openInbox() : openRuns();
}

addEventListener("hashchange", () => {
  open();
  main.focus({ preventScroll: true });
});
offerThemes(byId("theme"));
open();
