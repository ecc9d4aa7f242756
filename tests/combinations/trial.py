"""Runs one scenario, and gives the promises that it broke."""

import contextlib
import tempfile
from dataclasses import dataclass
from pathlib import Path

import steps
from collect import collect
from drain import drain
from history import History
from lives import reconstruct
from processes import require, until
from producing import post_bulk
from promises import breaches
from sites import Api
from stage import Stage

TRIES = 3


@dataclass
class Verdict:
    history: History
    findings: list
    logs: str
    repeats: int = 0

    @property
    def broken(self):
        return list(dict.fromkeys(name for name, _ in self.findings))


def judge(scenario, sites):
    """The promises do not hold for a worker that is cut off, and a busy host can do that to one."""
    for repeats in range(TRIES):
        verdict = try_once(scenario, sites)
        verdict.repeats = repeats
        if not (verdict.findings and lost_a_lease(verdict)):
            break
    return verdict


def lost_a_lease(verdict):
    history = verdict.history
    lost = any(event.get("ending") == "lost" for event in history.events)
    killed = any(worker.killed for worker in history.workers)
    reclaimed = history.totals.get("reclaimed") and not killed
    return lost or reclaimed or "cannot renew leases" in verdict.logs


def try_once(scenario, sites):
    alone = any(step["do"] == "fill_redis" for step in scenario["steps"])
    with (
        sites.lend(scenario["cluster"], alone) as site,
        tempfile.TemporaryDirectory(dir=sites.folder) as folder,
    ):
        stage = Stage(scenario, site, Path(folder))
        history = stage.history
        try:
            play(stage)
        except OSError as error:
            history.drained = False
            stage.report("the_scenario_can_be_played", repr(error))
        finally:
            stage.fleet.close()
            stage.outbox.close()
        findings = list(history.findings)
        if history.drained:
            reconstruct(history)
            findings += breaches(history)
        logs = "".join(log.read_text() for log in sorted(Path(folder).glob("*.log")))
        remove_queue(stage)
    return Verdict(history, list(dict.fromkeys(findings)), logs)


def play(stage):
    steps.start_workers(stage)
    # A worker has stored its settings by the time it is listed.
    require("a listed worker", lambda: stage.api.request("GET", "")[1].get("workers"))
    for step in stage.history.scenario["steps"]:
        steps.perform(stage, **step)
    post_bulk(stage)
    drain(stage)
    collect(stage)


def remove_queue(stage):
    """`serve` maintains every queue that is left, so each seed would be slower than the last."""
    stage.api.close()
    steps.free_redis(stage)
    for queue in (stage.queue, f"{stage.queue}-dead"):
        with contextlib.closing(Api(stage.site, queue)) as api:
            path = f"?confirm={queue}&cancel_running=true"
            # It is refused until the lease of a killed worker has run out.
            until(lambda api=api, path=path: api.request("DELETE", path)[0] != 409, 3)
