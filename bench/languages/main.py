"""Runs each of Ackline's libraries beside its rival. Start it with `scripts/bench languages`."""

import argparse
import os
import sys
from statistics import median

import rig
import rows
from contenders import Contender, Settings
from drain import Failed, Run, drain, prepare


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="scripts/bench languages", description=__doc__)
    parser.add_argument("--server", required=True, help=argparse.SUPPRESS)
    parser.add_argument("--only", action="append", choices=rows.CHOICES, help="a row or a language to run")
    parser.add_argument("--rounds", type=int, default=5, help="how often each one runs (default: 5)")
    parser.add_argument("--processes", type=int, default=4, help="for plain Python and PHP (default: 4)")
    parser.add_argument("--scale", type=float, default=1, help="multiplies every backlog (default: 1)")
    parsed = parser.parse_args()
    if min(parsed.rounds, parsed.processes, parsed.scale) <= 0:
        parser.error("--rounds, --processes and --scale must be above 0")
    return parsed


def race(shared: rig.Rig, contenders: tuple[Contender, Contender], rounds: int) -> list[list[Run]]:
    backlogs = [prepare(shared, contender) for contender in contenders]
    runs: list[list[Run]] = [[], []]
    for number in range(rounds):
        # They take turns at going first, so that a drift in the machine's speed favours neither.
        for side in (0, 1) if number % 2 == 0 else (1, 0):
            runs[side].append(drain(shared, contenders[side], backlogs[side]))
    return runs


def report(contenders: tuple[Contender, Contender], runs: list[list[Run]]) -> None:
    print(f"\n{'':<22}{'jobs':>9}{'jobs/s':>9}{'range':>19}{'PSS MiB':>9}{'processes':>11}{'start CPU':>11}")
    for contender, own in zip(contenders, runs, strict=True):
        rates = [run.rate for run in own]
        spread = f"{min(rates):,.0f} to {max(rates):,.0f}"
        memory = median(run.memory for run in own) / 2**20
        processes = max(run.processes for run in own)
        print(
            f"{contender.name:<22}{contender.jobs:>9,}{median(rates):>9,.0f}"
            f"{spread:>19}{memory:>9.1f}{processes:>11}{median(run.start_cpu for run in own):>9.2f} s"
        )
    for contender in contenders:
        if contender.setup:
            print(f"{contender.name}: {contender.setup}")
    ratios = [ours.rate / theirs.rate for ours, theirs in zip(*runs, strict=True)]
    print(f"Ratio: {median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})", flush=True)


def main() -> None:
    options = arguments()
    with rig.start(options.server) as shared:
        version = shared.client.info("server")["redis_version"]
        print(f"Redis {version}, {os.cpu_count()} cores. Medians of {options.rounds} interleaved rounds.")
        print("Memory and processes are those of the whole tree, with any supervisor.", flush=True)
        for row in rows.chosen(options.only):
            contenders = rows.pair(row, Settings(shared, options.processes, options.scale))
            try:
                report(contenders, race(shared, contenders, options.rounds))
            except Failed as failure:
                log = shared.log.read_text(errors="replace") if shared.log.exists() else ""
                sys.exit(f"{log[-4000:]}\n{failure}")


if __name__ == "__main__":
    main()
