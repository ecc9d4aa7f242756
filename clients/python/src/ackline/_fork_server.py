"""Forks the pool's processes from one that has loaded the application. docs/pool.md has the protocol."""

import contextlib
import fcntl
import gc
import os
import signal
import socket
import sys
import warnings
import weakref

from ._serve import leave_stopping_to_the_worker


def fork_on_request(worker: socket.socket) -> socket.socket | None:
    """Return in each new process, with its own socket. In this process, return None once the worker has gone."""
    # The pipe on which the worker waits for the exit of each process.
    reports: dict[int, int] = {}

    def reap(*_: object) -> None:
        for pid in list(reports):
            with contextlib.suppress(ChildProcessError):
                ended, status = os.waitpid(pid, os.WNOHANG)
                if ended:
                    report = reports.pop(pid)
                    _report(report, status)
                    os.close(report)

    leave_stopping_to_the_worker()
    own_handler = signal.signal(signal.SIGCHLD, reap)
    # The collector writes to each object that it looks at, which would copy every page in every process.
    gc.collect()
    gc.freeze()
    worker.sendall(b'{"op":"loaded"}\n')
    while descriptors := _next_request(worker):
        peer, stdout, stderr, tether, report = descriptors
        if (pid := _fork()) == 0:
            signal.signal(signal.SIGCHLD, own_handler)
            worker.close()
            for inherited in (report, *reports.values()):
                os.close(inherited)
            _set_up_process(stdout, stderr, tether)
            os.set_inheritable(peer, False)
            return socket.socket(fileno=peer)
        # The worker may kill the group as soon as it knows the id.
        with contextlib.suppress(OSError):
            os.setpgid(pid, pid)
        for given in (peer, stdout, stderr, tether):
            os.close(given)
        _report(report, pid)
        reports[pid] = report
        reap()
    return None


def _next_request(worker: socket.socket) -> list[int]:
    try:
        return socket.recv_fds(worker, 1, 5)[1]
    except ConnectionError:
        return []


def _report(pipe: int, number: int) -> None:
    with contextlib.suppress(BrokenPipeError):
        os.write(pipe, b"%d\n" % number)


def _fork() -> int:
    sys.stdout.flush()
    sys.stderr.flush()
    with warnings.catch_warnings():
        # Python warns of any other thread, including those of numpy and Sentry, which look after themselves.
        warnings.simplefilter("ignore", DeprecationWarning)
        return os.fork()


def _set_up_process(stdout: int, stderr: int, tether: int) -> None:
    os.setpgid(0, 0)
    for pipe, standard in ((stdout, 1), (stderr, 2)):
        os.dup2(pipe, standard)
        os.close(pipe)
    if sys.platform == "linux":
        fcntl.fcntl(tether, fcntl.F_SETOWN, -os.getpid())
        fcntl.fcntl(tether, fcntl.F_SETSIG, signal.SIGKILL)
        fcntl.fcntl(tether, fcntl.F_SETFL, os.O_ASYNC)
    # A temporary folder that the application has made belongs to all the processes, and must outlive this one.
    for finalizer in list(weakref.finalize._registry):  # type: ignore[attr-defined]
        finalizer.atexit = False
    # Libraries such as Celery reset their connections in these hooks, which only `multiprocessing` runs.
    for name in ("multiprocessing.util", "billiard.util"):
        if run_hooks := getattr(sys.modules.get(name), "_run_after_forkers", None):
            run_hooks()
    # Python does the same for `random`.
    if numpy_random := sys.modules.get("numpy.random"):
        numpy_random.seed()
