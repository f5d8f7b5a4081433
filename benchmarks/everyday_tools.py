"""Four small toolsets over made-up data. A tool with an effect only says that it took place."""

from functools import wraps
from typing import Literal


def read(function):
    function.effect = "read"
    return function


def write(function):
    function.effect = "external"
    return function


ORDERS = {
    "A-4417": {"email": "mira@example.com", "item": "desk lamp", "status": "delivered"},
    "A-5203": {"email": "tom@example.com", "item": "kettle", "status": "processing"},
    "A-6120": {"email": "ines@example.com", "item": "rug", "status": "shipped"},
    "A-7008": {"email": "raj@example.com", "item": "toaster", "status": "processing"},
}
STOCK = {"kettle": 14, "rug": 37, "toaster": 62, "desk lamp": 85}
EVENTS = {
    "monday": [{"id": "ev31", "title": "Dentist", "time": "09:30"}],
    "tuesday": [
        {"id": "ev47", "title": "Budget review", "time": "11:00"},
        {"id": "ev52", "title": "Yoga", "time": "18:15"},
    ],
    "wednesday": [{"id": "ev60", "title": "Piano lesson", "time": "16:45"}],
    "thursday": [
        {"id": "ev74", "title": "Team lunch", "time": "12:30"},
        {"id": "ev78", "title": "Car service", "time": "15:00"},
    ],
    "friday": [{"id": "ev85", "title": "Haircut", "time": "10:20"}],
}
TEMPERATURES = {"kitchen": 23, "bedroom": 17, "office": 26, "garage": 11}
DEVICES = {
    "kitchen": [{"id": "d14", "name": "coffee maker"}, {"id": "d19", "name": "ceiling light"}],
    "bedroom": [{"id": "d22", "name": "fan"}, {"id": "d27", "name": "reading light"}],
    "office": [{"id": "d35", "name": "printer"}, {"id": "d38", "name": "heater"}],
    "garage": [{"id": "d41", "name": "charger"}, {"id": "d46", "name": "radio"}],
}
STAFF = {
    "priya": {"id": 204, "name": "Priya Nair", "phone": "555-0142"},
    "lucas": {"id": 317, "name": "Lucas Brandt", "phone": "555-0178"},
    "amara": {"id": 459, "name": "Amara Okafor", "phone": "555-0113"},
    "jonas": {"id": 582, "name": "Jonas Lind", "phone": "555-0169"},
}
TICKETS = {
    811: {"title": "Printer jams", "status": "open", "assignee_id": 317},
    826: {"title": "VPN drops", "status": "blocked", "assignee_id": 204},
    840: {"title": "Laptop will not boot", "status": "resolved", "assignee_id": 582},
    853: {"title": "Badge reader broken", "status": "escalated", "assignee_id": 459},
}

Day = Literal["monday", "tuesday", "wednesday", "thursday", "friday"]
Room = Literal["kitchen", "bedroom", "office", "garage"]


def _get(table, key):
    if key not in table:
        raise LookupError(f"{key} was not found.")
    return table[key]


@read
def find_orders(email: str):
    """List a customer's orders."""
    return [{"id": id, "item": o["item"]} for id, o in ORDERS.items() if o["email"] == email]


@read
def order_status(order_id: str):
    """Get the status of an order."""
    return _get(ORDERS, order_id)["status"]


@read
def check_stock(product: str):
    """Get how many of a product are in stock."""
    return {"in_stock": _get(STOCK, product.lower().removesuffix("s"))}


@write
def cancel_order(order_id: str):
    """Cancel an order."""
    return f"The order for the {_get(ORDERS, order_id)['item']} is cancelled."


@read
def list_events(day: Day):
    """List the events on a day of this week."""
    return EVENTS[day]


@write
def add_event(title: str, day: Day, time: str):
    """Add an event. The time is HH:MM, on the 24-hour clock."""
    return "Added."


@write
def delete_event(event_id: str):
    """Delete an event by its id."""
    _get({event["id"]: event for events in EVENTS.values() for event in events}, event_id)
    return "Deleted."


@read
def get_temperature(room: Room):
    """Read a room's temperature in Celsius."""
    return TEMPERATURES[room]


@write
def set_thermostat(room: Room, celsius: int):
    """Set a room's target temperature."""
    return "Set."


@read
def list_devices(room: Room):
    """List the devices in a room, with their ids."""
    return DEVICES[room]


@write
def switch_device(device_id: str, on: bool):
    """Switch a device on or off by its id."""
    _get({device["id"]: device for devices in DEVICES.values() for device in devices}, device_id)
    return "Switched."


@read
def find_employee(name: str):
    """Get an employee's id and phone number."""
    return _get(STAFF, name.lower().partition(" ")[0])


@read
def get_ticket(ticket_id: int):
    """Get a support ticket."""
    return _get(TICKETS, ticket_id)


@write
def assign_ticket(ticket_id: int, employee_id: int):
    """Assign a ticket to an employee."""
    _get(TICKETS, ticket_id)
    _get({person["id"]: person for person in STAFF.values()}, employee_id)
    return "Assigned."


@write
def close_ticket(ticket_id: int):
    """Close a ticket."""
    _get(TICKETS, ticket_id)
    return "Closed."


TOOLSETS = {
    "shop": [find_orders, order_status, check_stock, cancel_order],
    "calendar": [list_events, add_event, delete_event],
    "home": [get_temperature, set_thermostat, list_devices, switch_device],
    "helpdesk": [find_employee, get_ticket, assign_ticket, close_ticket],
}


def recording(function, calls):
    """The same for every library: a miss is an error message, and each call is put in `calls`."""

    @wraps(function)
    def recorded(**args):
        call = {"tool": function.__name__, "args": args, "took_effect": False}
        calls.append(call)
        try:
            result = function(**args)
        except LookupError as error:
            return f"Error: {error}"
        call["took_effect"] = function.effect == "external"
        return result

    return recorded
