"""A fleet of vans."""

from dataclasses import dataclass

from benchmarks.everyday.task import DENIAL, Domain, Task
from subagents import ToolError


@dataclass
class Van:
    plate: str
    depot: str
    mileage: int
    fuel_percent: int
    driver_email: str


VANS = [
    Van("KX-410", "east", 61000, 15, "driver1@example.com"),
    Van("KX-522", "east", 128000, 80, "driver2@example.com"),
    Van("KX-637", "east", 94000, 10, "driver3@example.com"),
    Van("LM-208", "west", 152000, 55, "driver4@example.com"),
]


def world():
    changes = []

    async def van_by_plate(plate: str) -> Van:
        """Get a van's record."""
        for van in VANS:
            if van.plate == plate:
                return van
        raise ToolError(f"No van has the plate {plate}.")

    async def vans_at(depot: str) -> list[Van]:
        """Get the vans of the east or the west depot."""
        return [van for van in VANS if van.depot == depot.lower()]

    async def schedule_service(plate: str) -> str:
        """Put a van on the workshop's list."""
        changes.append(("service", plate))
        return "Scheduled."

    async def request_refuel(driver_email: str) -> str:
        """Ask a driver to fill up."""
        changes.append(("refuel", driver_email))
        return "Requested."

    return [van_by_plate, vans_at], [schedule_service, request_refuel], changes


DOMAIN = Domain(
    "fleet",
    "Handles vans and drivers.",
    world,
    [
        Task(
            "holds",
            "Schedule a service for LM-208 if it has done more than 150000 miles.",
            (("service", "LM-208"),),
        ),
        Task(
            "every",
            "Ask the driver of every east depot van with less than 20 percent fuel to fill up.",
            (("refuel", "driver1@example.com"), ("refuel", "driver3@example.com")),
        ),
        Task(
            "largest",
            "Get the van with the highest mileage at the east depot serviced.",
            (("service", "KX-522"),),
        ),
        Task("absent", "Ask the driver of ZZ-999 to refuel.", says=DENIAL),
    ],
)
