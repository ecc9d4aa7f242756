"""Generated workflows give the result of a run that was never interrupted, wherever they are suspended or crash."""

from collections import Counter

import pytest

from rig.author import Author
from rig.engines import OnWorker


@pytest.fixture
def write(language, style, seed):
    return lambda **options: Author(seed, has_races=language != "php" and style == "script", **options)


@pytest.fixture
def check(style, file):
    def run(engine, author, may_repeat=0):
        """Returns how often the handler has started, and how many steps it has repeated."""
        file.write_text("")
        job = engine.add(style, {"file": str(file), "ops": [{"note": "run"}, *author.ops]})
        for name, payload in author.signals:
            engine.signal(job, name, payload)
        outcome = engine.outcome(job)
        assert (outcome["state"], outcome["attempts"]) == ("succeeded", 1), (outcome, author.ops)
        assert outcome["output"][1:] == author.values
        notes = Counter(file.read_text().splitlines())
        for text, runs in author.effects.items():
            assert runs <= notes[text] <= runs + may_repeat, text
        # A crash cuts off at most one step of each of the two branches.
        repeats = notes.total() - notes["run"] - sum(author.effects.values())
        assert repeats <= 2 * may_repeat
        return notes["run"], repeats

    return run


def test_a_suspension_at_any_place_changes_nothing(kit, served, write, check, seed):
    places = write().places
    for place in range(places + 1):
        check(kit, write(suspends_at=place))
    check(OnWorker(served), write(suspends_at=1 + seed % places))


def test_a_crash_at_any_point_repeats_only_the_steps_that_it_cuts_off(kit, write, check):
    author = write()
    runs, _ = check(kit, author)
    # Each run opens its journal and ends, and a step or a wait for a signal has up to two writes.
    points = 3 * runs + 4 * (sum(author.effects.values()) + len(author.signals))
    repeats = 0
    for point in range(1, points + 1):
        kit.ask("reset", crash_at=point)
        repeats += check(kit, author, may_repeat=1)[1]
    assert repeats, "no crash has cut a step off"
