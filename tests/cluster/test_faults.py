"""Every job is audited through what a cluster does to pods."""

from install import COST, SLEEP, InstallTest, until


class Faults(InstallTest):
    def start(self, replicas, **settings):
        self.install(
            workers={"default": {"concurrency": 4, "replicas": replicas, **settings}},
            admissionPolicy={"enabled": True},
        )
        self.kubectl("rollout", "status", self.workers)

    def test_pods_are_deleted_by_force(self):
        self.start(3)
        self.add(200, 2)
        for _ in range(3):
            self.wait_running(12)
            victim = next(
                pod
                for pod in self.worker_pods()
                if pod["metadata"]["annotations"].get(COST) == "4"
            )
            reclaimed = self.counts().get("reclaimed", 0)
            # The kubelet would still send SIGTERM first, so the worker is frozen and cannot hand its jobs back.
            self.kubectl(
                "exec", victim["metadata"]["name"], "--", "killall", "-STOP", "ackline"
            )
            self.kubectl(
                "delete",
                "pod",
                victim["metadata"]["name"],
                "--force",
                "--grace-period=0",
            )
            until(
                "its jobs to be reclaimed",
                lambda before=reclaimed: self.counts().get("reclaimed", 0) > before,
            )
        self.audit()

    def test_a_paced_rollout_spends_no_attempt_and_runs_at_most_a_quarter_more_jobs(
        self,
    ):
        self.start(8, pacedRollout=True)
        self.add(400, 8)
        self.wait_running(32)
        old = {pod["metadata"]["name"] for pod in self.worker_pods()}
        self.install(config=SLEEP + "# changed\n")
        running = []

        def has_rolled():
            running.append(self.counts().get("running", 0))
            return not old & {pod["metadata"]["name"] for pod in self.worker_pods()}

        until("the rollout", has_rolled)
        print(f"at most {max(running)} jobs ran on 32 slots", end=" ... ", flush=True)
        self.assertLessEqual(max(running), 40)
        self.assertEqual(self.audit().get("reclaimed", 0), 0)

    def test_pods_that_are_added_during_a_rollout_soon_have_the_new_version(self):
        def versions():
            pods = [pod["metadata"] for pod in self.worker_pods()]
            return [
                pod["labels"]["pod-template-hash"]
                for pod in pods
                if "deletionTimestamp" not in pod
            ]

        # A pace would be 10 minutes a step.
        self.start(5, timeoutSeconds=600)
        old = versions()[0]
        self.install(config=SLEEP + "# changed\n")
        self.kubectl("scale", self.workers, "--replicas=12")
        until("12 new pods", lambda: len(now := versions()) == 12 and old not in now)

    def test_a_lone_pod_is_not_stopped_before_its_successor_is_ready(self):
        self.start(1)
        (old,) = self.worker_pods()
        self.install(config=SLEEP + "# changed\n")

        def has_rolled():
            pods = [
                pod
                for pod in self.worker_pods()
                if "deletionTimestamp" not in pod["metadata"]
            ]
            self.assertIn("Running", [pod["status"]["phase"] for pod in pods])
            return old["metadata"]["uid"] not in [
                pod["metadata"]["uid"] for pod in pods
            ]

        until("the rollout", has_rolled)

    def test_scaling_in_removes_idle_pods_first(self):
        def costs():
            pods = [pod["metadata"] for pod in self.worker_pods()]
            return {
                pod["name"]: pod["annotations"].get(COST)
                for pod in pods
                if "deletionTimestamp" not in pod
            }

        # Kubernetes would remove the newest pods, so those are made the busy ones.
        self.start(3, concurrency=1, timeoutSeconds=300)
        self.add(3, 25)
        self.wait_running(3)
        self.kubectl("scale", self.workers, "--replicas=5")
        self.add(2, 50)
        self.wait_running(5)
        old_are_idle = until(
            "three idle pods",
            lambda: (
                sorted(map(str, (now := costs()).values())) == ["0", "0", "0", "4", "4"]
                and now
            ),
        )
        self.kubectl("scale", self.workers, "--replicas=2")
        until("three pods to go", lambda: len(costs()) == 2)
        self.assertEqual(
            set(costs()), {name for name, cost in old_are_idle.items() if cost == "4"}
        )

        # The busy ones finish their jobs before they go.
        self.kubectl("scale", self.workers, "--replicas=0")
        self.assertEqual(self.audit().get("reclaimed", 0), 0)

    def test_redis_restarts_and_serve_says_so_meanwhile(self):
        self.start(2)
        self.add(100, 1)
        self.wait_running(8)
        self.stop_redis()

        def metrics():
            url = "http://jobs-ackline-serve:8080/metrics"
            return self.kubectl(
                "exec", self.workers, "--", "wget", "-qO-", url, check=False
            )

        def ready(name):
            return self.get(name)["status"].get("readyReplicas", 0)

        until("the workers to be unready", lambda: ready(self.workers) == 0)
        self.assertEqual(ready(self.serve), 2)
        self.assertIn("ackline_redis_up 0", metrics())
        self.kubectl("scale", "statefulset/jobs-ackline-redis", "--replicas=1")
        self.audit()
        self.assertEqual(
            {
                pod["status"]["containerStatuses"][0]["restartCount"]
                for pod in self.worker_pods()
            },
            {0},
        )
