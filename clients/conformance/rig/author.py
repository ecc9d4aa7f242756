"""Writes a script from a seed, together with what it gives when nothing interrupts it.

Every branch uses the same few names, so only the stored order tells their operations apart.
"""

import random
from typing import Any

Op = dict[str, Any]


class Author:
    def __init__(self, seed: int, *, has_races: bool, suspends_at: int = 0) -> None:
        # How often each step's function runs, and the signals to send, in their order.
        self.effects: dict[str, int] = {}
        self.signals: list[tuple[str, int]] = []
        # How many places there are at which a suspension can be put.
        self.places = 0
        self._random = random.Random(seed)
        self._has_races = has_races
        self._suspends_at = suspends_at
        self.ops, self.values = self._list(0, [self._step, self._all, self._step])

    def _list(self, depth: int, first: list[Any] | None = None) -> tuple[list[Op], list[Any]]:
        kinds: list[Any] = [self._step, self._step, self._call, self._signal, self._retry]
        if depth < 2:
            kinds += [self._catch, self._dead_child, self._first, self._race, self._loop]
        ops: list[Op] = []
        values: list[Any] = []
        for kind in (first or []) + self._random.choices(kinds, k=1 if depth == 2 else 2):
            self.places += 1
            if self.places == self._suspends_at:
                ops.append({"sleep": "interruption", "seconds": 0.02})
                values.append(None)
            for op, value in kind(depth + 1):
                ops.append(op)
                values.append(value)
        return ops, values

    def _effect(self, runs: int, **more: object) -> tuple[Op, str]:
        text = f"effect {len(self.effects)}"
        self.effects[text] = runs
        return {
            "step": self._random.choice("ab"),
            "value": text,
            "ms": self._random.randrange(3),
            **more,
        }, text

    def _new_signal(self) -> tuple[str, int]:
        self.signals.append((f"signal {len(self.signals)}", self._random.randrange(100)))
        return self.signals[-1]

    def _step(self, _: int) -> list[tuple[Op, Any]]:
        return [self._effect(1)]

    def _retry(self, _: int) -> list[tuple[Op, Any]]:
        return [self._effect(2, fails=1, max_attempts=3, backoff=0.01)]

    def _loop(self, depth: int) -> list[tuple[Op, Any]]:
        body = self._random.choice([self._step, self._call])
        return [each for _ in range(3) for each in body(depth)]

    def _call(self, _: int) -> list[tuple[Op, Any]]:
        number = self._random.randrange(1000)
        return [({"call": "a", "type": "echo", "payload": number}, number)]

    def _signal(self, _: int) -> list[tuple[Op, Any]]:
        name, payload = self._new_signal()
        return [({"signal": name}, {"payload": payload})]

    def _catch(self, depth: int) -> list[tuple[Op, Any]]:
        ops, then = self._list(depth)
        op, text = self._effect(1, fails=99, catch=ops)
        return [(op, {"caught": f"declined {text}", "code": 402, "then": then})]

    def _dead_child(self, depth: int) -> list[tuple[Op, Any]]:
        ops, then = self._list(depth)
        op = {"call": "a", "type": "give_up", "payload": {"message": "no"}, "catch": ops}
        return [(op, {"caught": "dead", "then": then})]

    def _first(self, depth: int) -> list[tuple[Op, Any]]:
        ops, then = self._list(depth)
        number = self._random.randrange(1000)
        of = {
            "signals": ["never"],
            "sleeps": {"late": 3600},
            "jobs": {"job": {"type": "echo", "payload": number}},
        }
        return [({"first": "a", **of, "then": {"job": ops}}, {"name": "job", "value": number, "then": then})]

    def _race(self, depth: int) -> list[tuple[Op, Any]]:
        (winner, payload), (loser, _) = self._new_signal(), self._new_signal()
        ops, then = self._list(depth)
        if not self._has_races:
            op = {"first": "a", "signals": [loser, winner], "then": {winner: ops}}
            return [(op, {"name": winner, "value": payload, "then": then})]
        race = {"race": [[{"signal": loser}], [{"signal": winner}]], "then": [[], ops]}
        return [(race, {"index": 1, "values": [{"payload": payload}], "then": then})]

    def _all(self, depth: int) -> list[tuple[Op, Any]]:
        branches = [self._list(depth) for _ in range(2)]
        return [({"all": [ops for ops, _ in branches]}, [values for _, values in branches])]
