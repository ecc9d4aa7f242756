"""One namespace of the cluster, and Ackline in it."""

import json
import os
import subprocess
import time
import unittest
import uuid
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
# Set on the cluster that scripts/test-cluster starts, where the tests make their own volumes.
VOLUMES = os.environ.get("TEST_VOLUMES")
IMAGE = os.environ.get("TEST_IMAGE", "ackline-test:local")
CHART = os.environ.get("TEST_CHART", "charts/ackline")
REDIS_IMAGE = "ackline-test-cluster-redis:local" if VOLUMES else "redis:7"
COST = "controller.kubernetes.io/pod-deletion-cost"
SLEEP = """[handlers.sleep]\nexec = ["sh", "-c", 'sleep "$(cat)"']\n"""

own_cluster_only = unittest.skipUnless(
    VOLUMES, "it needs the images of the test's own cluster"
)


def until(what, look, seconds=180):
    deadline = time.monotonic() + seconds
    while not (found := look()):
        if time.monotonic() > deadline:
            raise AssertionError(f"gave up waiting for {what}")
        time.sleep(0.25)
    return found


def throughout(what, look, seconds):
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        if not look():
            raise AssertionError(f"it did not stay true that {what}")
        time.sleep(0.25)


class InstallTest(unittest.TestCase):
    """Each test has a new namespace, which enforces the restricted Pod Security Standard."""

    namespace = None
    serve = "deploy/jobs-ackline-serve"
    workers = "deploy/jobs-ackline-worker-default"

    def setUp(self):
        self.namespace = self.namespace or f"ackline-test-{uuid.uuid4().hex[:8]}"
        self.accepted = 0
        self.values = {}
        self.kubectl("create", "namespace", self.namespace)
        self.addCleanup(self.remove_namespace)
        self.kubectl(
            "label",
            "namespace",
            self.namespace,
            "pod-security.kubernetes.io/enforce=restricted",
        )
        if VOLUMES:
            self.make_volume()

    def remove_namespace(self):
        self.kubectl("delete", "deployment,statefulset,job", "--all")
        self.kubectl("delete", "pod", "--all", "--grace-period=1", "--wait=false")
        self.kubectl("delete", "namespace", self.namespace, "--wait=false")
        until("the pods to go", lambda: not self.get("pod"))

    def make_volume(self):
        folder = Path(VOLUMES, self.namespace)
        folder.mkdir(parents=True)
        os.chown(folder, 999, 999)
        spec = {
            "capacity": {"storage": "4Gi"},
            "accessModes": ["ReadWriteOnce"],
            "hostPath": {"path": str(folder)},
        }
        volume = {
            "apiVersion": "v1",
            "kind": "PersistentVolume",
            "metadata": {"name": self.namespace},
            "spec": spec,
        }
        self.kubectl("create", "--filename=-", stdin=json.dumps(volume))

    def call(self, program, *args, stdin="", check=True):
        command = [
            program,
            "--kubeconfig",
            os.environ["TEST_KUBECONFIG"],
            "--namespace",
            self.namespace,
            *args,
        ]
        done = subprocess.run(
            command,
            input=stdin,
            capture_output=True,
            text=True,
            timeout=400,
            cwd=ROOT,
            check=False,
        )
        if check and done.returncode:
            pods = self.call("kubectl", "get", "pod,event", check=False).stdout
            self.fail(f"{program} {' '.join(args)}\n{done.stdout}{done.stderr}\n{pods}")
        return done

    def kubectl(self, *args, **options):
        return self.call("kubectl", *args, **options).stdout

    def get(self, *args):
        found = json.loads(self.kubectl("get", *args, "--output=json"))
        return found.get("items", found)

    def install(self, check=True, **values):
        """Installs or upgrades the chart, with these top-level values in place of the earlier ones."""
        repository, tag = IMAGE.rsplit(":", 1)
        # The requests are small enough for a small node.
        worker = {
            "concurrency": 4,
            "timeoutSeconds": 10,
            "resources": {"requests": {"cpu": "20m"}},
        }
        self.values = {
            "image": {"repository": repository, "tag": tag},
            "config": SLEEP,
            "keda": {"enabled": False},
            "redis": {"bundled": {"image": REDIS_IMAGE}},
            "workerDefaults": worker,
            "workers": {"default": {"concurrency": 4}},
            **self.values,
            **values,
        }
        args = ["upgrade", "--install", "jobs", CHART, "--values=-", "--timeout=3m"]
        done = self.call("helm", *args, stdin=json.dumps(self.values), check=check)
        if check:
            self.kubectl("rollout", "status", self.serve)
        return done

    def ackline(self, *args, **options):
        return self.kubectl(
            "exec", "--stdin", self.serve, "--", "ackline", *args, **options
        )

    def stop_redis(self):
        """Redis waits for the workers only at an uninstall, so this is quick."""
        self.kubectl("scale", "statefulset/jobs-ackline-redis", "--replicas=0")
        self.kubectl("wait", "--for=delete", "pod/jobs-ackline-redis-0")

    def add(self, count, seconds):
        """Adds jobs that sleep. Each has one attempt, so a job that loses an attempt is dead."""
        lines = "".join(f"{seconds}\n" for _ in range(count))
        self.ackline(
            "enqueue",
            "default",
            "--type=sleep",
            "--max-attempts=1",
            "--file=-",
            stdin=lines,
        )
        self.accepted += count

    def counts(self):
        """It is empty while Redis is down."""
        shown = self.ackline("queue", "show", "default", "--json", check=False)
        counts = json.loads(shown)["counts"] if shown else {}
        return {**counts, **counts.get("totals", {})}

    def wait_running(self, count):
        until(f"{count} jobs to run", lambda: self.counts().get("running", 0) >= count)

    def worker_pods(self):
        labels = self.get(self.workers)["spec"]["selector"]["matchLabels"]
        return self.get(
            "pod",
            "--selector",
            ",".join(f"{key}={value}" for key, value in labels.items()),
        )

    def audit(self):
        """Every accepted job has succeeded once, on its first attempt, and nothing else is left."""

        def totals_at_rest():
            counts = self.counts()
            is_busy = any(
                counts.get(state, 1) for state in ["waiting", "running", "scheduled"]
            )
            return not is_busy and counts

        counts = until("every job to end", totals_at_rest, seconds=400)
        self.assertEqual(
            [counts.get(name, 0) for name in ["succeeded", "dead", "retried"]],
            [self.accepted, 0, 0],
        )
        outcomes, cursor = [], []
        while cursor != ["--cursor", None]:
            page = json.loads(
                self.ackline(
                    "job", "list", "default", "--state=succeeded", "--json", *cursor
                )
            )
            outcomes += page["items"]
            cursor = ["--cursor", page["next"]]
        self.assertEqual(len({job["id"] for job in outcomes}), self.accepted)
        print(
            f"audited {len(outcomes)} jobs, of which {counts.get('reclaimed', 0)} were reclaimed",
            end=" ... ",
            flush=True,
        )
        return counts
