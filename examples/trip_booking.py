"""A trip is held until it is paid for, and released if it never is.

    supervisor run examples/trip_booking.py "The cheapest trip to Lisbon." --run-id trip-1
    supervisor send trip-1 paid '{"amount": 265}'      # or: supervisor cancel trip-1

A ReWOO subagent reads the request and chooses a flight and a hotel. The rest has a known shape, so
it is plain Python: hold both, ask for payment, chase after three days, and give up after two more.
If a hold fails, nobody pays or the run is cancelled, the holds are released. The flight to Oslo is
sold out, which shows that at once. `supervisor worker examples/trip_booking.py` wakes due runs.

Bookings and mail are appended to the file named by TRIP_LEDGER, or to .supervisor/trips.jsonl.
The model is scripted: it follows the fixed rules in `scripted_rules`, so nothing is downloaded and
no key is needed. Give a real one with --model or SUPERVISOR_MODEL.
"""

import json
import os
import re
from dataclasses import dataclass
from pathlib import Path

from subagents import Context, ReWOO, StepFailed, ToolContext, ToolError, tool, workflow
from supervisor.testing import ScriptedModel

DAY = 86_400


@dataclass
class Offer:
    code: str
    city: str
    price: int


@dataclass
class Choice:
    flight_code: str
    hotel_code: str


FLIGHTS = [Offer("TP11", "Lisbon", 240), Offer("FR72", "Lisbon", 145), Offer("SK30", "Oslo", 190)]
HOTELS = [Offer("H4", "Lisbon", 120), Offer("H9", "Lisbon", 310), Offer("H2", "Oslo", 205)]
PRICES = {offer.code: offer.price for offer in FLIGHTS + HOTELS}
SOLD_OUT = {"SK30"}


def in_city(offers: list[Offer], city: str) -> list[Offer]:
    if found := [offer for offer in offers if offer.city.lower() == city.lower()]:
        return found
    raise ToolError(f"There is nothing in {city}. We sell Lisbon and Oslo.")


@tool
async def find_flights(city: str) -> list[Offer]:
    """List the flights to a city."""
    return in_city(FLIGHTS, city)


@tool
async def find_hotels(city: str) -> list[Offer]:
    """List the hotels in a city."""
    return in_city(HOTELS, city)


@tool
async def price_of(flight: str, hotel: str) -> int:
    """The price of a trip. The model's choice is checked here, before anything is held."""
    cities = [o.city for o in FLIGHTS if o.code == flight]
    if not any(o.code == hotel and o.city in cities for o in HOTELS):
        raise ToolError(f"{flight} and {hotel} are not a flight and a hotel for one city.")
    return PRICES[flight] + PRICES[hotel]


def build(record, model=None):
    """A fresh workflow that passes each booking and mail to `record`."""

    async def release(args: dict, result: str, context: ToolContext) -> str:
        record({"did": "release", "what": args["code"], "key": context.idempotency_key})
        return f"Released {result}."

    @tool(effect=True, undo=release)
    async def hold(code: str, context: ToolContext) -> str:
        """Reserve a seat or a room, and return the reference."""
        if code in SOLD_OUT:
            raise ToolError(f"{code} is sold out.")
        record({"did": "hold", "what": code, "key": context.idempotency_key})
        return f"ref-{code}"

    @tool(effect=True)
    async def mail(text: str, context: ToolContext) -> str:
        """Write to the traveller."""
        record({"did": "mail", "what": text, "key": context.idempotency_key})
        return "Sent."

    chooser = ReWOO(
        "chooser",
        "Chooses one flight and one hotel that fit a traveller's request.",
        tools=[find_flights, find_hotels],
        output=Choice,
    )

    async def payment(context: Context, price: int) -> dict:
        try:
            return await context.receive("paid", timeout=3 * DAY)
        except TimeoutError:
            await context.call(mail, text=f"Please pay {price} within two days.")
        # Nothing catches this time-out, so it fails the workflow, and the holds are released.
        return await context.receive("paid", timeout=2 * DAY)

    @workflow(subagents=[chooser], model=model or ScriptedModel(scripted_rules))
    async def trip(context: Context, task: str) -> str:
        """Holds a flight and a hotel until they are paid for."""
        choice = await context.run(chooser, task)
        price = await context.call(price_of, flight=choice.flight_code, hotel=choice.hotel_code)
        room = await context.call(hold, code=choice.hotel_code)
        seat = await context.call(hold, code=choice.flight_code)
        await context.call(mail, text=f"Your trip is held. It costs {price}.")
        # A signal comes from outside, and is journaled, so the code must cope with any value.
        if (paid := await payment(context, price)) != {"amount": price}:
            raise StepFailed(f"The trip costs {price}, and the payment was {json.dumps(paid)}.")
        await context.call(mail, text=f"You are booked: {seat} and {room}.")
        return f"Booked {choice.flight_code} and {choice.hotel_code} for {price}."

    return trip


def scripted_rules(request):
    """What a sensible model would reply: look both up, then take the cheapest of each."""
    task = next(message["content"] for message in request.messages if message["role"] == "user")
    city = (re.findall(r"\bto ([A-Z]\w+)", task) or ["nowhere"])[0]
    if request.purpose == "plan":
        tools = ["find_flights", "find_hotels"] if request.turn == 0 else []
        steps = [{"id": f"E{n}", "tool": t, "args": {"city": city}} for n, t in enumerate(tools, 1)]
        return {"steps": steps}
    flight, hotel = (
        min((o.code for o in offers if o.city == city), key=PRICES.get, default="none")
        for offers in (FLIGHTS, HOTELS)
    )
    return {"flight_code": flight, "hotel_code": hotel}


def append_to(path: Path):
    """A ledger of one entry a line. It takes whatever it is given, so a repeat would show."""

    def record(entry: dict) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("a", encoding="utf-8") as file:
            file.write(json.dumps(entry) + "\n")

    return record


trip = build(
    append_to(Path(os.environ.get("TRIP_LEDGER") or ".supervisor/trips.jsonl")),
    os.environ.get("SUPERVISOR_MODEL"),
)
