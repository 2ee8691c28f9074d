"""One plan for each task, in the notation. They are model-written, from the customers' words.

A plan is put together from the pieces below. It names products and options as the catalogue does,
and does what the customer settles on in the end. It holds no id that the customer does not say.
"""

from textwrap import indent

ORIGINAL = "order.payment_history[0].payment_method_id"
FIELDS = ("address1", "address2", "city", "state", "country", "zip")


def customer(look_up):
    return f"""user_id = {look_up}
user = get_user_details(user_id)
orders = [get_order_details(x) for x in user.orders]
"""


def named(name, zip_code):
    first, last = name.split()
    return customer(f'find_user_id_by_name_zip("{first}", "{last}", "{zip_code}")')


def mailing(email):
    return customer(f'find_user_id_by_email("{email}")')


def known(user_id):
    return customer(f'"{user_id}"')


def order_with(product, status):
    holds = f'"{product}" in [item.name for item in x.items]'
    return f'order = next(x for x in orders if x.status == "{status}" and {holds})\n'


def order_numbered(number):
    return f'order = get_order_details("{number}")\n'


def method(source):
    return f'method = next(x for x in user.payment_methods.values() if x.source == "{source}")\n'


def variant(product, *tests, choose="next", n=""):
    """`old` is the order's item, and `new` the available variant that passes the tests."""
    wanted = " and ".join(["x.available", *tests])
    key = "" if choose == "next" else ", key=lambda x: x.price"
    return f"""old{n} = next(x for x in order.items if x.name == "{product}")
product{n} = get_product_details(old{n}.product_id)
new{n} = {choose}([x for x in product{n}.variants.values() if {wanted}]{key})
"""


def having(**options):
    return " and ".join(f'x.options["{k.replace("_", " ")}"] == "{v}"' for k, v in options.items())


def same(*options):
    return " and ".join(f'x.options["{name}"] == old.options["{name}"]' for name in options)


def swap(call, paid_with, count):
    ends = ["", *range(2, count + 1)]
    old, new = (", ".join(f"{side}{end}.item_id" for end in ends) for side in ("old", "new"))
    return f"{call}(order.order_id, [{old}], [{new}], {paid_with})\n"


def exchange(paid_with=ORIGINAL, count=1):
    return swap("exchange_delivered_order_items", paid_with, count)


def modify(paid_with=ORIGINAL, count=1):
    return swap("modify_pending_order_items", paid_with, count)


def give_back(test):
    items = f"[x.item_id for x in order.items if {test}]"
    return f"return_delivered_order_items(order.order_id, {items}, {ORIGINAL})\n"


def return_from_its_order(*products):
    return order_with(products[0], "delivered") + give_back(f"x.name in {list(products)}")


def cancel_its_order(product, reason="no longer needed"):
    return order_with(product, "pending") + f'cancel_pending_order(order.order_id, "{reason}")\n'


def address(whose, **changed):
    parts = (f'"{changed[name]}"' if name in changed else f"{whose}.{name}" for name in FIELDS)
    return ", ".join(parts)


CANCEL_ALL = """for order in orders:
    if order.status == "pending":
        cancel_pending_order(order.order_id, "no longer needed")
"""
RETURN_ALL = f"""for order in orders:
    if order.status == "delivered":
        return_delivered_order_items(order.order_id, [x.item_id for x in order.items], {ORIGINAL})
"""
ROSSI, JOHNSON = named("Yusuf Rossi", "19122"), named("Fatima Johnson", "78712")
DAVIS, LI = named("Mei Davis", "80217"), named("Sofia Li", "78260")
JOHANSSON, LOPEZ = named("Isabella Johansson", "32286"), named("Olivia Lopez", "76171")
KOVACS, GARCIA = known("mei_kovacs_8020"), known("mia_garcia_4516")
DAIKI = known("daiki_johnson_9523") + order_numbered("#W9502127")
THERMOSTAT = "Smart Thermostat", having(compatibility="Google Assistant")
KEYBOARD, CLICKY = "Mechanical Keyboard", having(switch_type="clicky", size="full size")
EARBUDS = named("Chen Johnson", "77004") + order_numbered("#W5061109")
HELMET = named("Sofia Hernandez", "98193") + order_with("Cycling Helmet", "delivered")


def lamp(brightness, power):
    wanted = having(brightness=brightness, power_source=power)
    return KOVACS + order_with("Desk Lamp", "delivered") + variant("Desk Lamp", wanted) + exchange()


def purifier_and_vacuum(kind):
    return f"""{DAIKI}purifier = next(x for x in order.items if x.name == "Air Purifier")
vacuum = next(x for x in order.items if x.name == "Vacuum Cleaner" and {having(type=kind)})
return_delivered_order_items(order.order_id, [purifier.item_id, vacuum.item_id], {ORIGINAL})
"""


def keyboard_or_else(otherwise):
    lit = variant(KEYBOARD, CLICKY, having(backlight="RGB"), n=2) + exchange(count=2)
    return (
        ROSSI
        + order_numbered("#W2378156")
        + variant(*THERMOSTAT)
        + f"""keyboard = next(x for x in order.items if x.name == "{KEYBOARD}")
variants = get_product_details(keyboard.product_id).variants.values()
if len([x for x in variants if x.available and {CLICKY} and {having(backlight="RGB")}]) > 0:
{indent(lit, "    ")}else:
{indent(otherwise, "    ")}"""
    )


PLANS = {
    0: keyboard_or_else(
        variant(KEYBOARD, CLICKY, having(backlight="none"), n=2) + exchange(count=2)
    ),
    1: keyboard_or_else(exchange()),
    2: ROSSI + return_from_its_order("Vacuum Cleaner", "Headphones", "Smart Watch"),
    5: KOVACS + return_from_its_order("Water Bottle"),
    6: lamp("low", "battery"),
    7: lamp("low", "AC adapter"),
    8: lamp("high", "battery"),
    9: lamp("high", "AC adapter"),
    11: GARCIA + RETURN_ALL,
    14: GARCIA
    + return_from_its_order("Mechanical Keyboard")
    + return_from_its_order("Gaming Mouse"),
    15: JOHNSON
    + order_with("Hiking Boots", "pending")
    + variant("Hiking Boots", having(size="8"), same("material"))
    + modify(),
    16: JOHNSON + CANCEL_ALL + return_from_its_order("Smart Watch"),
    17: JOHNSON
    + order_numbered("#W8665881")
    + "modify_pending_order_address(order.order_id, "
    + f"{address('order.address', address2='Suite 641')})",
    19: DAVIS + return_from_its_order("Water Bottle"),
    26: JOHANSSON
    + 'order = next(x for x in orders if x.address.state == "TX" and x.status == "delivered")\n'
    + give_back('x.name != "Pet Bed"'),
    27: JOHANSSON
    + order_with("Hiking Boots", "delivered")
    + variant("Hiking Boots", having(waterproof="yes"), same("size", "material"))
    + exchange(),
    31: LOPEZ + cancel_its_order("Portable Charger") + return_from_its_order("Sneakers"),
    32: LOPEZ
    + cancel_its_order("Portable Charger")
    + cancel_its_order("Hiking Boots")
    + return_from_its_order("Sneakers"),
    33: named("Noah Patel", "10108")
    + 'order = next(x for x in orders if x.address.city == "Seattle")\n'
    + f"modify_user_address(user_id, {address('order.address')})",
    34: named("Noah Patel", "10108")
    + 'order = next(x for x in orders if x.address.city == "Seattle")\n'
    + f"modify_pending_order_address(order.order_id, {address('user.address')})",
    38: named("Daiki Sanchez", "46236") + CANCEL_ALL,
    39: known("fatima_taylor_3452")
    + 'order = [x for x in orders if x.address.zip == "85033"][0]\n'
    + f"modify_user_address(user_id, {address('order.address')})",
    43: known("lucas_santos_6600")
    + 'order = [x for x in orders if x.address.city == "Chicago"][0]\n'
    + f"modify_user_address(user_id, {address('order.address')})",
    44: named("Aarav Anderson", "19031")
    + order_numbered("#W9300146")
    + variant("Desk Lamp", choose="min")
    + method("gift_card")
    + modify("method.id"),
    46: purifier_and_vacuum("robotic"),
    47: purifier_and_vacuum("canister"),
    48: known("daiki_johnson_9523") + return_from_its_order("Air Purifier"),
    51: LI + return_from_its_order("Digital Camera"),
    52: LI
    + order_with("Digital Camera", "delivered")
    + variant("Digital Camera", having(zoom="10x"), same("resolution", "storage"))
    + method("paypal")
    + exchange("method.id"),
    53: LI + return_from_its_order("Bicycle"),
    55: mailing("amelia.silva7872@example.com") + CANCEL_ALL + RETURN_ALL,
    56: known("ivan_hernandez_6923")
    + order_with("Air Purifier", "pending")
    + variant("Air Purifier", choose="min")
    + method("gift_card")
    + modify("method.id"),
    60: EARBUDS
    + variant(
        "Wireless Earbuds",
        having(color="blue", water_resistance="not resistant"),
        "x.price <= old.price",
    )
    + modify(),
    61: EARBUDS + variant("Wireless Earbuds", having(color="blue"), choose="min") + modify(),
    63: named("Chen Johnson", "77004")
    + order_with("Bluetooth Speaker", "pending")
    + variant("Bluetooth Speaker", "x.price < 300", choose="min")
    + modify(),
    66: named("Aarav Lee", "85025") + cancel_its_order("Luggage Set"),
    69: known("emma_smith_8564") + cancel_its_order("Laptop"),
    70: HELMET
    + variant("Cycling Helmet", having(size="M", ventilation="high", color="blue"))
    + exchange(),
    73: mailing("fatima.wilson5721@example.com")
    + order_with("Espresso Machine", "delivered")
    + give_back('x.name != "Espresso Machine"'),
    75: mailing("liam.moore6985@example.com")
    + order_numbered("#W6908222")
    + variant(
        "Wireless Earbuds",
        having(color="black", battery_life="4 hours", water_resistance="not resistant"),
    )
    + exchange(),
    77: named("Ivan Johnson", "94183")
    + order_with("Perfume", "delivered")
    + variant("Perfume", having(size="100ml"), same("scent family", "gender"))
    + exchange(),
    78: mailing("yara.muller9246@example.com")
    + 'other = get_order_details("#W8277957")\n'
    + order_numbered("#W5056519")
    + f"modify_pending_order_address(order.order_id, {address('other.address')})\n"
    + variant("Makeup Kit", having(skin_tone="dark", brand="Brand A"), same("kit size"))
    + modify()
    + 'cancel_pending_order("#W5995614", "ordered by mistake")',
}
