"""What the dashboard's tests do and look for."""

import time

from playwright.sync_api import expect

# Seconds. Only a failing test waits this long, so it can allow for a very busy machine.
PATIENCE = 180


def eventually(look, pause=time.sleep):
    deadline = time.monotonic() + PATIENCE
    while not (found := look()):
        assert time.monotonic() < deadline, "It never happened."
        pause(0.05)
    return found


def hold(page, pattern):
    """Keep the page's calls to these routes unanswered. Returns a function that awaits one."""
    held = []
    page.route(pattern, lambda route: held.append(route))
    # Playwright delivers events only while it is being called.
    return lambda: eventually(lambda: held, lambda pause: page.wait_for_timeout(1000 * pause))[0]


def follow(link):
    """Click a link to another page of the dashboard, and wait until the present page has gone.

    A click returns once the address has changed, and the page is replaced a moment later. Until
    then, a locator that is meant for the new page can match the old one.
    """
    link.wait_for()
    present = link.page.wait_for_selector("main > *")
    link.click()
    present.wait_for_element_state("hidden")


def outcome(page):
    return page.get_by_role("region", name="Outcome")


def press(within, name):
    within.get_by_role("button", name=name, exact=True).click()


def step_is(page, name, state):
    expect(page.locator(".step", has_text=name)).to_have_attribute("data-state", state)
