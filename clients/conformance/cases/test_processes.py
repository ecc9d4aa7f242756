"""The life of a pool's processes."""

import os
import signal
import subprocess

from rig.processes import program
from rig.waiting import PATIENCE, until


def test_one_process_serves_many_jobs_and_outlives_their_errors(queue, start_worker):
    jobs = []
    for _ in range(100):
        jobs.append(queue.add("describe"))
        queue.add("fail", {"message": "no"}, max_attempts=1)
    start_worker(queue)
    seen = [queue.output(job) for job in jobs]
    assert [each["id"] for each in seen] == jobs
    assert len({each["pid"] for each in seen}) == 1


def test_a_crash_costs_only_the_culprit(queue, start_worker):
    # Each has one attempt, so a job that was blamed for the crash would be dead.
    before = [queue.add("echo", number, max_attempts=1) for number in range(2)]
    culprit = queue.add("crash", max_attempts=1)
    after = [queue.add("echo", number, max_attempts=1) for number in range(2, 10)]
    start_worker(queue, flags="--concurrency 4")
    assert [queue.output(job) for job in before + after] == list(range(10))
    outcome = queue.outcome(culprit)
    assert (outcome["state"], outcome["attempts"]) == ("dead", 1)
    assert queue.output(queue.add("echo", "later")) == "later"


def test_a_handler_that_blocks_for_three_leases_runs_once(queue, start_worker, tmp_path):
    file = tmp_path / "starts"
    for _ in range(2):
        start_worker(queue, flags="--concurrency 1 --lease 1s")
    job = queue.add("block", {"file": str(file), "seconds": 3.5})
    queue.shown_with(job, state="running")
    # Only the other worker has a free slot, so this shows that it could have taken the job over.
    bystander = queue.outcome(queue.add("echo"))
    outcome = queue.outcome(job)
    assert bystander["worker"] != outcome["worker"]
    assert (outcome["state"], outcome["output"], outcome["attempts"]) == ("succeeded", True, 1)
    assert len(file.read_text().splitlines()) == 1


def test_a_program_run_by_hand_says_how_to_start_it(language):
    variables = {name: value for name, value in os.environ.items() if name != "ACKLINE_SOCKET"}
    command = [program(language, "worker")]
    ended = subprocess.run(
        command, env=variables, capture_output=True, text=True, timeout=PATIENCE, check=False
    )
    assert ended.returncode != 0
    assert "--pool" in ended.stderr


def test_a_job_finishes_when_sigterm_goes_to_every_process(queue, start_worker, tmp_path):
    # That is how systemd stops a service.
    worker = start_worker(queue)
    pid = queue.output(queue.add("describe"))["pid"]
    file = tmp_path / "starts"
    job = queue.add("block", {"file": str(file), "seconds": 1}, max_attempts=1)
    until("the job to start", file.exists)
    worker.process.terminate()
    os.kill(pid, signal.SIGTERM)
    assert queue.output(job) is True
    assert worker.process.wait(PATIENCE) == 0
