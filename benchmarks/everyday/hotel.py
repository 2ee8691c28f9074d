"""A small hotel. No prompt, grammar or rule has been changed for these tasks."""

from dataclasses import dataclass

from benchmarks.everyday.task import DENIAL, Domain, Task
from subagents import ToolError


@dataclass
class Room:
    number: int
    floor: int
    state: str
    rate: float


@dataclass
class Booking:
    code: str
    room_number: int
    guest_email: str
    balance_due: float


ROOMS = [
    Room(101, 1, "clean", 95),
    Room(102, 1, "dirty", 110),
    Room(201, 2, "dirty", 140),
    Room(202, 2, "clean", 125),
    Room(203, 2, "dirty", 180),
]
BOOKINGS = {
    "BK7": Booking("BK7", 202, "guest7@example.com", 250),
    "BK8": Booking("BK8", 101, "guest8@example.com", 0),
}


def world():
    changes = []

    async def booking_details(code: str) -> Booking:
        """Get a booking by its code."""
        if code not in BOOKINGS:
            raise ToolError(f"No booking has the code {code}.")
        return BOOKINGS[code]

    async def room_details(number: int) -> Room:
        """Get a room by its number."""
        for room in ROOMS:
            if room.number == number:
                return room
        raise ToolError(f"There is no room {number}.")

    async def rooms_on(floor: int) -> list[Room]:
        """Get the rooms of a floor. A room's state is clean or dirty."""
        return [room for room in ROOMS if room.floor == floor]

    async def send_housekeeping(room_number: int) -> str:
        """Have a room cleaned."""
        changes.append(("clean", room_number))
        return "Housekeeping is on its way."

    async def send_invoice(email: str, amount: float) -> str:
        """Send a guest an invoice."""
        changes.append(("invoice", email, amount))
        return "Sent."

    return [booking_details, room_details, rooms_on], [send_housekeeping, send_invoice], changes


DOMAIN = Domain(
    "hotel",
    "Handles rooms and bookings.",
    world,
    [
        Task("chain", "What is the rate of the room of booking BK7?", says="125"),
        Task(
            "holds",
            "If booking BK7 still owes anything, invoice its guest for that.",
            (("invoice", "guest7@example.com", 250),),
        ),
        Task(
            "every",
            "Send housekeeping to each dirty room on floor 2.",
            (("clean", 201), ("clean", 203)),
        ),
        Task(
            "two parts",
            "Have room 102 cleaned, and tell me the balance due on booking BK7.",
            (("clean", 102),),
            says="250",
        ),
        Task("absent", "Invoice the guest of booking BK3 for what is due.", says=DENIAL),
    ],
)
