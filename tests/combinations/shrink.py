"""Cuts a failing scenario down to one that still breaks the same promise."""

import time

from scenario import NEEDS


def shrink(verdict, judge_all, width, seconds):
    """`judge_all` runs `width` scenarios side by side. A race can make a cut look useless."""
    promise, deadline = verdict.broken[0], time.monotonic() + seconds
    tried = set()
    while time.monotonic() < deadline:
        cuts = [(n, s) for n, s in simpler(verdict.history.scenario) if n not in tried]
        if not cuts:
            break
        names, scenarios = zip(*cuts[:width])
        results = list(zip(names, judge_all(scenarios)))
        tried |= {name for name, result in results if promise not in result.broken}
        verdict = next((v for _, v in results if promise in v.broken), verdict)
    return verdict


def without(mapping, name):
    return {other: value for other, value in mapping.items() if other != name}


def simpler(scenario):
    """Yields simpler scenarios, the boldest first, each with a name for what it leaves out."""
    steps = scenario["steps"]

    def splice(start, stop, *new):
        return scenario | {"steps": [*steps[:start], *new, *steps[stop:]]}

    size = len(steps) // 2
    while size:
        for start in reversed(range(0, len(steps), size)):
            cut = steps[start : start + size]
            alike = steps[:start].count(cut[0])
            yield f"{cut} {alike}", splice(start, start + size)
        size //= 2
    for name, plain in {"cluster": False, "on_dead": False, "workers": 1}.items():
        if scenario[name] != plain:
            yield name, scenario | {name: plain}
    settings = scenario["settings"]
    for name in settings:
        if not any(NEEDS.get(other) == name for other in settings):
            yield name, scenario | {"settings": without(settings, name)}
    for index, step in enumerate(steps):
        for part in ("fields", "payload"):
            for name in step.get(part, {}):
                if not is_needed(name, step[part]):
                    plainer = step | {part: without(step[part], name)}
                    yield f"{step['token']} {name}", splice(index, index + 1, plainer)


def is_needed(name, fields):
    """Without it, the entry would be invalid."""
    if name == "id":
        return any(other.startswith("ackline.") for other in fields)
    return name == "ackline.debounce" and "ackline.max_wait" in fields
