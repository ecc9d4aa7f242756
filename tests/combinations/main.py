"""Runs seeded combinations of features against the binary, and checks the manual's promises."""

import argparse
import json
import os
import signal
import sys
import tempfile
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import processes
import report
from dice import FEATURES
from scenario import generate
from shrink import shrink
from sites import Sites
from trial import judge

COMMAND = "scripts/test-combinations"
FAILURES = Path(__file__).resolve().parents[2] / "target/combinations"
MOST_TO_SHRINK = 3


def parse_arguments():
    parser = argparse.ArgumentParser(prog=COMMAND, description=__doc__)
    add = parser.add_argument
    add("--seeds", type=int, default=40, metavar="N", help="how many to run")
    add("--first", type=int, default=1, metavar="SEED", help="the first seed")
    add("--jobs", type=int, default=4, metavar="N", help="how many run side by side")
    add(
        "--without",
        action="append",
        default=[],
        choices=FEATURES,
        metavar="FEATURE",
        help=f"leave out one of: {', '.join(FEATURES)}",
    )
    add("--replay", type=Path, metavar="FILE", help="run a saved scenario N times")
    add("--no-shrink", action="store_true", help="leave failures as they are")
    add("--shrink-for", type=int, default=60, metavar="SECONDS", help="per failure")
    add("--failures", type=Path, default=FAILURES, metavar="DIR", help="save them here")
    arguments = parser.parse_args()
    if min(arguments.seeds, arguments.jobs) < 1:
        parser.error("--seeds and --jobs must be at least 1")
    if not os.access(processes.BINARY, os.X_OK):
        parser.error(f"build {processes.BINARY}, or set ACKLINE_BINARY")
    return arguments


def save(verdict, path):
    history = verdict.history
    path.parent.mkdir(parents=True, exist_ok=True)
    path.with_suffix(".json").write_text(json.dumps(history.scenario))
    lines = [f"{name}: {text}" for name, text in verdict.findings]
    lines += [*report.steps(history.scenario), *report.timeline(history), verdict.logs]
    path.with_suffix(".txt").write_text("\n".join(lines))
    return f"  history: {path.with_suffix('.txt')}"


def run_seeds(arguments, judge_all):
    """Gives the first failure of each promise that was a seed's first to break."""
    seeds = range(arguments.first, arguments.first + arguments.seeds)
    if arguments.replay:
        scenarios = [json.loads(arguments.replay.read_text())] * len(seeds)
        repeat = f"--replay {arguments.replay}"
    else:
        scenarios = [generate(seed, arguments.without) for seed in seeds]
        repeat = "--first {} --seeds 1"
        repeat += "".join(f" --without {name}" for name in arguments.without)
    began, seeds_of, examples = time.monotonic(), defaultdict(list), {}
    failed = runs = repeats = 0
    for seed, verdict in zip(seeds, judge_all(scenarios)):
        runs, repeats = runs + len(verdict.history.runs), repeats + verdict.repeats
        for name in verdict.broken:
            seeds_of[name].append(seed)
        if verdict.findings:
            failed += 1
            name = f"{'replay' if arguments.replay else 'seed'}-{seed}"
            examples.setdefault(verdict.broken[0], (name, verdict))
            print(f"Seed {seed} failed. Repeat it: {COMMAND} {repeat.format(seed)}")
            saved = save(verdict, arguments.failures / name)
            print(*report.findings(verdict), saved, sep="\n")
    for name, broken_by in seeds_of.items():
        print(f"{name}: seeds", *broken_by)
    print(
        f"{len(seeds) - failed} of {len(seeds)} seeds passed in {time.monotonic() - began:.0f} s,",
        f"with {runs} runs of jobs, and {repeats} repeats after a lost lease.",
    )
    return list(examples.values())


def main():
    arguments = parse_arguments()
    sys.stdout.reconfigure(line_buffering=True)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    with tempfile.TemporaryDirectory(prefix="combinations-") as folder:
        sites, pool = Sites(folder), ThreadPoolExecutor(arguments.jobs)

        def judge_all(scenarios):
            return pool.map(lambda scenario: judge(scenario, sites), scenarios)

        try:
            failures = run_seeds(arguments, judge_all)
            for name, verdict in (
                [] if arguments.no_shrink else failures[:MOST_TO_SHRINK]
            ):
                short = shrink(verdict, judge_all, arguments.jobs, arguments.shrink_for)
                path = arguments.failures / f"{name}-shrunk"
                print(f"Shrunk {name}. Repeat it: {COMMAND} --replay {path}.json")
                lines = report.findings(short) + report.steps(short.history.scenario)
                print(*lines, save(short, path), sep="\n")
        finally:
            pool.shutdown(cancel_futures=True)
            processes.end_all()
    return bool(failures)


if __name__ == "__main__":
    sys.exit(main())
