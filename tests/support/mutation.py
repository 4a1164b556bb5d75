"""Seeded damage to JSON data."""

import copy

VALUES = [
    None,
    True,
    False,
    0,
    1,
    -1,
    1.0,
    0.5,
    2.5,
    99,
    10**30,
    "",
    "x",
    "1.1.0",
    "2.0.0",
    [],
    ["x"],
    [1],
    [[]],
    {},
    {"x": 1},
]
VALUES += [
    float("nan"),
    "2026-01-15",
    "2026-02-30T10:00:00Z",
    "2026-12-31T23:59:60Z",
    "2026-01-15T10:00:00Z\n",
    "1.0.0\n",
]
KEYS = [
    "x",
    "$schema",
    "metadata",
    "params",
    "attempt",
    "error",
    "test_cases_file",
    "results",
    "group",
    "weight",
    "type",
]


def containers(value):
    if isinstance(value, dict | list):
        yield value
        for item in value.values() if isinstance(value, dict) else value:
            yield from containers(item)


def mutate(document, chance, values=VALUES):
    """Drop, retype, null, add, repeat or empty something, at any depth, in place."""
    holder = chance.choice(list(containers(document)))
    places = list(holder) if isinstance(holder, dict) else range(len(holder))
    action = chance.choice(["drop", "retype", "retype", "null", "add", "empty"]) if places else "add"
    value = copy.deepcopy(chance.choice(values))
    if action == "add" and isinstance(holder, dict):
        holder[chance.choice(KEYS)] = value
    elif action == "add":
        holder.append(copy.deepcopy(chance.choice([*holder, value])))
    elif action == "drop":
        del holder[chance.choice(places)]
    else:
        place = chance.choice(places)
        holder[place] = {"retype": value, "null": None, "empty": type(holder[place])()}[action]
