"""Plays each retail task as a chat, through one flat agent and through a supervisor.

    python -m benchmarks.retail.conversations

The models are scripted, and the requests are counted with a real tokenizer. So this shows what each
design sends when its model makes no mistake, and nothing about what a model would write.

A chat has the three turns that the store's policy asks for: the customer is identified, states the
request, and confirms. Both sides make the same look-ups and changes, and give the same replies. A
script may use only the ids that its request holds.
"""

import collections
import re

import attrs
import trio

from benchmarks._data import rows, shared
from benchmarks._tokens import Counted
from benchmarks.retail.store import Store
from subagents import ReAct, ReWOO
from subagents._values.json import call_text, dumps
from supervisor import Supervisor, open_runtime

# For each subagent: its description, the words in its effects' names, and its parts of the policy.
TEAM = {
    "account": ("Identifies a customer, and changes their own address.", "modify_user", ()),
    "pending": ("Cancels or changes pending orders.", "pending", ("Cancel", "Modify")),
    "delivered": ("Returns or exchanges delivered orders.", "delivered", ("Return", "Exchange")),
}
ACCOUNT_READS = ("find_user_id_by_email", "find_user_id_by_name_zip", "get_user_details")


@attrs.frozen
class Turn:
    """`waves` are the flat agent's calls, turn by turn, and `plans` each subagent's same calls."""

    message: str
    waves: list
    plans: dict
    reply: str


def call(tool, **args):
    return {"tool": tool, "args": args}


def owner(action):
    return next(name for name, (_, word, _) in TEAM.items() if word in action["name"])


def turns_of(task, db):
    user, actions = db["users"][task["user_id"]], task["actions"]
    found = call("find_user_id_by_email", email=user["email"])
    hello = Turn(
        f"Hello. My email is {user['email']}.",
        [[found], [call("get_user_details", user_id=task["user_id"])]],
        {"account": f'get_user_details(find_user_id_by_email("{user["email"]}"))'},
        f"Thank you, {user['name']['first_name']}. How can I help?",
    )
    waves = [[call("get_order_details", order_id=each) for each in user["orders"]], []]
    lines = ["orders = [get_order_details(x) for x in r1_1.orders]"]
    for name, product_id in products_in(actions, db).items():
        waves[1].append(call("get_product_details", product_id=product_id))
        lines += [
            f'order = [x for x in orders if "{name}" in [item.name for item in x.items]][0]',
            f'get_product_details([x for x in order.items if x.name == "{name}"][0].product_id)',
        ]
    written = [f"{action['name']}({call_text(action['arguments'])})" for action in actions]
    reader = next((name for name in map(owner, actions) if name != "account"), "pending")
    request = Turn(
        task["instruction"],
        [wave for wave in waves if wave],
        {reader: "\n".join(lines)},
        f"I would do this: {'; '.join(written)}. Shall I go ahead?",
    )
    plans = collections.defaultdict(str)
    for action, line in zip(actions, written, strict=True):
        plans[owner(action)] += f"{line}\n"
    return [hello, request, Turn("Yes.", effect_waves(actions), plans, "That is done.")]


def products_in(actions, db):
    """The products whose variants must be looked up, by name."""
    return {
        item["name"]: item["product_id"]
        for args in (action["arguments"] for action in actions)
        if "new_item_ids" in args
        for item in db["orders"][args["order_id"]]["items"]
        if item["item_id"] in args["item_ids"]
    }


def effect_waves(actions):
    """All at once, except that two changes of one order go one after the other."""
    waves, changes = collections.defaultdict(list), collections.Counter()
    for action in actions:
        subject = action["arguments"].get("order_id")
        waves[changes[subject]].append(call(action["name"], **action["arguments"]))
        changes[subject] += 1
    return list(waves.values())


def honest(script):
    def checked(request):
        reply, sent = script(request), dumps(request.messages)
        is_call = request.purpose == "plan" or not isinstance(reply, str)
        unseen = [n for n in re.findall(r"\d{7,}", dumps(reply)) if is_call and n not in sent]
        assert not unseen, f"{request.path} uses {unseen[0]}, which it was not sent"
        return reply

    return Counted(checked)


def policy(*headings):
    """The general rules and the domain's, with the sections that begin with these words."""
    general, domain, *others = shared("data/retail/policy.md").read_text("utf-8").split("\n## ")
    return "\n## ".join([general, domain, *(part for part in others if part.startswith(headings))])


def flat(tools, turns):
    def script(request):
        turn = turns[int(request.run_id)]
        return [*turn.waves, turn.reply][request.turn]

    whole = policy("")
    return ReAct("clerk", tools=tools, instructions=whole, memory="full", model=honest(script))


def team(tools, turns):
    def script(request):
        turn = turns[int(request.run_id)]
        if request.purpose == "plan":
            return turn.plans[request.agent]
        if request.purpose == "act" and request.turn == 0:
            return [call(name, task=turn.message) for name in turn.plans]
        return turn.reply

    def member(name, description, word, headings):
        def is_own(tool):
            is_accounts = tool.name in ACCOUNT_READS
            return word in tool.name if tool.effect else is_accounts == (name == "account")

        own = [tool for tool in tools if is_own(tool) or tool.name == "get_user_details"]
        own += [t for t in tools if t.name == "get_order_details" and t not in own]
        options = {"instructions": policy(*headings), "memory": "full", "return_direct": True}
        return ReWOO(name, description, tools=own, **options)

    members = [member(name, *about) for name, about in TEAM.items()]
    general = policy().partition("\n## ")[0]
    return Supervisor("desk", subagents=members, instructions=general, model=honest(script))


async def play(build, task):
    """What the chat used, and how many look-ups it made again with no change in between."""
    store, wanted, totals, known = Store(), Store().db, collections.Counter(), set()
    turns = turns_of(task, wanted)
    for table, records in task["after"].items():
        wanted[table].update(records)
    agent = build(store.tools(), turns)
    async with open_runtime() as runtime:
        for number, turn in enumerate(turns):
            result = await runtime.run(agent, turn.message, conversation="c", run_id=str(number))
            assert (result.output, result.missing) == (turn.reply, []), (task["id"], result)
            totals.update(attrs.asdict(result.usage))
            async for event in runtime.events(result.run_id):
                if event.kind == "intent":
                    known.clear()
                elif event.kind == "tool" and "effect" not in event.data:
                    made = dumps([event.data["tool"], event.data["args"]])
                    totals["repeated"] += made in known
                    known.add(made)
    totals["right"] = store.db == wanted
    return totals


def playable():
    """The tasks that change something, with every change accepted and for their own customer."""
    db = Store().db
    for task in rows("data/retail/tasks.jsonl"):
        actions, own = task["actions"], {None, *db["users"][task["user_id"]]["orders"]}
        is_sound = all(not a["error"] and a["arguments"].get("order_id") in own for a in actions)
        if actions and is_sound:
            yield task


def measure(tasks):
    """For the flat agent and then the supervisor, the totals of each chat."""
    return [[trio.run(play, build, task) for task in tasks] for build in (flat, team)]


def main():
    tasks = list(playable())
    sides = measure(tasks)
    ours, theirs = (sum(chats, collections.Counter()) for chats in reversed(sides))
    print(f"{f'{len(tasks)} chats':16}{'flat':>12}{'supervisor':>12}{'ratio':>8}   range")
    for name in ("right", "repeated", "tool_calls", "model_calls", "input_tokens", "output_tokens"):
        line = f"{name:16}{theirs[name]:12,}{ours[name]:12,}"
        if name.endswith(("calls", "tokens")):
            each = [b[name] / a[name] for a, b in zip(*sides, strict=True)]
            line += f"{ours[name] / theirs[name]:8.2f}   {min(each):.2f} to {max(each):.2f}"
        print(line)


if __name__ == "__main__":
    main()
