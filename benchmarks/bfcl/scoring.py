"""Whether a question's calls are right, by the rules in ../shared/data/README.md."""

import re

TYPES = {
    "string": str,
    "any": str,
    "integer": int,
    "float": float,
    "boolean": bool,
    "array": list,
    "tuple": list,
    "dict": dict,
}
# Among a parameter's accepted values, this says that it may be left out.
OMITTED = ""


def tool_name(function_name):
    return function_name.replace(".", "_")


def is_right(question, calls):
    """`calls` are pairs of a tool's name and its arguments. Each answer takes the first to fit."""
    schemas = {function["name"]: function["parameters"] for function in question["functions"]}
    unused = list(calls)
    for answer in question["answers"]:
        [(name, accepted)] = answer.items()
        fitting = [
            (tool, args)
            for tool, args in unused
            if tool == tool_name(name) and _fits(args, schemas[name], accepted)
        ]
        if not fitting:
            return False
        unused.remove(fitting[0])
    return not unused


def _fits(args, schema, accepted):
    parameters = schema["properties"]
    return (
        set(schema.get("required", ())) <= args.keys() <= parameters.keys() & accepted.keys()
        and all(OMITTED in accepted[name] for name in accepted.keys() - args.keys())
        and all(_is_accepted(args[name], parameters[name], accepted[name]) for name in args)
    )


def _is_accepted(value, parameter, options):
    if parameter["type"] == "float" and type(value) is int:
        value = float(value)
    if type(value) is not TYPES[parameter["type"]]:
        # An answer may have another type than its schema, and is then compared exactly.
        return any(type(option) is type(value) and option == value for option in options)
    if isinstance(value, list) and "items" in parameter:
        lists = [option for option in options if isinstance(option, list)]
        kinds = {TYPES[parameter["items"]["type"]], *(type(x) for each in lists for x in each[:1])}
        if not all(type(item) in kinds for item in value):
            return False
    return any(_matches(value, option) for option in options)


def _matches(value, option):
    if isinstance(value, dict) and isinstance(option, dict):
        return (
            value.keys() <= option.keys()
            and all(OMITTED in option[key] for key in option.keys() - value.keys())
            and all(_loose(value[key]) in map(_loose, option[key]) for key in value)
        )
    if isinstance(value, list) and isinstance(option, list):
        return len(value) == len(option) and all(
            _matches(item, wanted) if isinstance(item, dict) else _loose(item) == _loose(wanted)
            for item, wanted in zip(value, option, strict=True)
        )
    return _loose(value) == _loose(option)


def _loose(value):
    if not isinstance(value, str):
        return value
    return re.sub(r"[ ,./\-_*^]", "", value).lower().replace("'", '"')
