"""Installing, testing and upgrading the chart."""

import json
import tempfile
from pathlib import Path

from install import COST, SLEEP, InstallTest, own_cluster_only, until


class Chart(InstallTest):
    def test_one_install_runs_a_job_and_an_upgrade_keeps_secrets_and_jobs(self):
        self.assertIn("a fixed 2 pods", self.install(config="").stdout)
        self.assertIn("succeeded", self.call("helm", "test", "jobs", "--logs").stdout)
        self.ackline("enqueue", "default", "--id=next-week", "--delay=7d")

        def secrets():
            return [
                secret["data"]
                for secret in self.get("secret", "--field-selector=type=Opaque")
            ]

        before, pods = (
            secrets(),
            {pod["metadata"]["name"] for pod in self.worker_pods()},
        )
        self.install(
            config=SLEEP,
            redis={"bundled": {**self.values["redis"]["bundled"], "memoryMiB": 512}},
        )
        self.kubectl("rollout", "status", "statefulset/jobs-ackline-redis")
        self.kubectl("rollout", "status", self.workers)
        self.assertEqual((secrets(), len(before)), (before, 2))
        self.assertFalse(
            pods
            & {
                pod["metadata"]["name"]
                for pod in self.worker_pods()
                if "deletionTimestamp" not in pod["metadata"]
            }
        )
        until("the delayed job", lambda: self.counts().get("scheduled") == 1)

    def test_an_uninstall_lets_jobs_finish_and_leaves_only_the_volume(self):
        self.install(workers={"default": {"concurrency": 5, "timeoutSeconds": 120}})
        version = self.call("helm", "version", "--template={{.Version}}").stdout
        # An older Helm has to keep the test's pods, to show their logs.
        if [int(part) for part in version[1:].split(".")[:2]] >= [4, 1]:
            self.call("helm", "test", "jobs")
            self.accepted += 1
        self.add(10, 25)
        self.wait_running(10)
        self.call("helm", "uninstall", "jobs")
        until("the pods to go", lambda: not self.get("pod"), seconds=90)
        left = self.kubectl("get", "all,secret,pdb,pvc", "--output=name")
        self.assertEqual(left, "persistentvolumeclaim/data-jobs-ackline-redis-0\n")

        # With no worker, a job that had not finished would stay.
        self.install(workers={"default": {"replicas": 0}})
        self.assertEqual(self.counts()["succeeded"], self.accepted)
        self.audit()

    def test_a_worker_that_cannot_start_fails_the_install_though_it_has_no_pods(self):
        broken = {
            "replicas": 0,
            "config": '[handlers.report]\nexec = ["no-such-program"]',
        }
        done = self.install(check=False, workers={"default": broken})
        self.assertNotEqual(done.returncode, 0)
        self.assertIn(
            "no-such-program", self.kubectl("logs", "job/jobs-ackline-check-default")
        )
        self.assertEqual(self.get("deployment"), [])

    @own_cluster_only
    def test_a_python_image_works_as_a_pool(self):
        python = {
            "image": {"repository": "ackline-test-python"},
            "pool": ["python", "-m", "ackline", "tasks"],
            "concurrency": 2,
            "replicas": 1,
            "test": {"type": "ping"},
        }
        self.install(config="", workers={"default": None, "python": python})
        logs = self.call("helm", "test", "jobs", "--logs").stdout
        self.assertRegex(logs, "output +true")

    @own_cluster_only
    def test_a_worker_may_change_only_its_own_cost_and_works_without_its_role(self):
        self.install(admissionPolicy={"enabled": True})
        self.addCleanup(self.call, "helm", "uninstall", "jobs", "--no-hooks")
        until(
            "both costs",
            lambda: (
                [pod["metadata"]["annotations"].get(COST) for pod in self.worker_pods()]
                == ["0", "0"]
            ),
        )
        own, other = (pod["metadata"]["name"] for pod in self.worker_pods())
        config = json.loads(
            self.kubectl("config", "view", "--flatten", "--output=json")
        )
        token = self.kubectl(
            "create",
            "token",
            "jobs-ackline-worker",
            "--bound-object-kind=Pod",
            f"--bound-object-name={own}",
        )
        config["users"][0]["user"] = {"token": token}
        as_worker = Path(self.enterContext(tempfile.TemporaryDirectory()), "kubeconfig")
        as_worker.write_text(json.dumps(config))

        def refusal(pod, metadata, *flags):
            patch = [
                "patch",
                "pod",
                pod,
                *flags,
                "--type=merge",
                "--patch",
                json.dumps({"metadata": metadata}),
            ]
            return self.call(
                "kubectl", f"--kubeconfig={as_worker}", *patch, check=False
            ).stderr

        cost, status = {"annotations": {COST: "9"}}, "--subresource=status"
        self.kubectl(
            "create", "role", "read", "--verb=get", "--resource=pods,pods/status"
        )
        self.kubectl(
            "create",
            "rolebinding",
            "read",
            "--role=read",
            f"--serviceaccount={self.namespace}:jobs-ackline-worker",
        )
        until("the policy", lambda: "only its own pod" in refusal(other, cost, status))
        self.assertIn(
            "only its deletion cost", refusal(own, {"labels": {"a": "b"}}, status)
        )
        self.assertIn("cannot patch", refusal(own, cost))
        self.assertEqual(refusal(own, cost, status), "")

        self.kubectl("delete", "role", "jobs-ackline-worker")
        self.add(16, 2)
        self.audit()
        self.assertEqual(self.kubectl("logs", own).count("needs a Role"), 1)
