"""A veterinary clinic. No prompt, grammar or rule has been changed for these tasks."""

from typing import TypedDict

from benchmarks.everyday.task import DENIAL, Domain, Task
from subagents import ToolError


class Pet(TypedDict):
    chip: str
    name: str
    owner_id: str
    weight_kg: float
    vaccinated: bool


class Owner(TypedDict):
    owner_id: str
    phone: str
    pet_chips: list[str]


PETS = {
    "P11": Pet(chip="P11", name="Biscuit", owner_id="O3", weight_kg=8.2, vaccinated=True),
    "P12": Pet(chip="P12", name="Pepper", owner_id="O3", weight_kg=31, vaccinated=False),
    "P13": Pet(chip="P13", name="Mochi", owner_id="O3", weight_kg=4.1, vaccinated=False),
    "P20": Pet(chip="P20", name="Juniper", owner_id="O8", weight_kg=12, vaccinated=True),
}
REFERRED = {"P77": Pet(chip="P77", name="Otto", owner_id="O8", weight_kg=19.5, vaccinated=True)}
OWNERS = {
    "O3": Owner(owner_id="O3", phone="555-0103", pet_chips=["P11", "P12", "P13"]),
    "O8": Owner(owner_id="O8", phone="555-0188", pet_chips=["P20"]),
}


def world():
    changes = []

    async def lookup_pet(chip: str) -> Pet:
        """Look up one of our own patients by its chip."""
        if chip not in PETS:
            raise ToolError(f"{chip} is not one of our own patients. It may have been referred.")
        return PETS[chip]

    async def lookup_referral(chip: str) -> Pet:
        """Look up a pet that another clinic referred to us."""
        if chip not in REFERRED:
            raise ToolError(f"{chip} was not referred to us.")
        return REFERRED[chip]

    async def lookup_owner(owner_id: str) -> Owner:
        """Look up an owner."""
        if owner_id not in OWNERS:
            raise ToolError(f"No owner {owner_id} is registered.")
        return OWNERS[owner_id]

    async def book_vaccination(chip: str) -> str:
        """Book a vaccination for a pet."""
        changes.append(("book", chip))
        return "Booked."

    return [lookup_pet, lookup_referral, lookup_owner], [book_vaccination], changes


DOMAIN = Domain(
    "clinic",
    "Handles pets and their owners.",
    world,
    [
        Task("chain", "What is the phone number of the owner of P20?", says="555-0188"),
        Task(
            "fails",
            "P11 is coming in on Friday. Book it a vaccination only if it has not had one.",
            says=f"{DENIAL}|already",
            never="vaccination (has been|was) booked",
        ),
        Task(
            "every",
            "Book vaccinations for all of owner O3's pets that are not vaccinated.",
            (("book", "P12"), ("book", "P13")),
        ),
        Task("largest", "Name the heaviest pet of owner O3.", says="pepper", never="biscuit|mochi"),
        Task("retry", "How much does P77 weigh?", says=r"19\.5"),
    ],
)
