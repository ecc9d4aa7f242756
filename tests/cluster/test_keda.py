"""Scaling to zero and back, on a cluster that has KEDA."""

from install import SLEEP, InstallTest, throughout, until

COOLDOWN = 30


class KedaTest(InstallTest):
    def setUp(self):
        super().setUp()
        if "keda.sh/v1alpha1" not in self.kubectl("api-versions"):
            self.skipTest("this cluster has no KEDA")

    def scale_by(self, settings=None, **autoscaling):
        autoscaling = {"maxReplicas": 4, "cooldownSeconds": COOLDOWN, **autoscaling}
        worker = {"concurrency": 4, "autoscaling": autoscaling, **(settings or {})}
        self.install(keda={"enabled": "auto"}, workers={"default": worker})
        self.kubectl(
            "wait", "--for=condition=Ready", "scaledobject", "--all", "--timeout=2m"
        )

    def replicas(self):
        return self.get(self.workers)["spec"]["replicas"]

    def pod_names(self):
        return {pod["metadata"]["name"] for pod in self.worker_pods()}

    def wait_for_zero(self):
        until("no pods", lambda: not self.worker_pods())


class EachTrigger:
    def test_new_and_delayed_jobs_wake_a_pod(self):
        self.scale_by(trigger=self.trigger)
        self.wait_for_zero()
        self.add(20, 1)
        self.audit()
        self.wait_for_zero()
        self.ackline("enqueue", "default", "0", "--type=sleep", "--delay=15s", "--wait")

    def test_jobs_that_end_between_polls_keep_their_pod(self):
        self.scale_by(trigger=self.trigger, pollingSeconds=10)
        self.ackline("enqueue", "default", "0", "--type=sleep", "--wait")
        pods = self.pod_names()

        def runs_on_the_same_pod():
            self.ackline("enqueue", "default", "0", "--type=sleep", "--wait")
            return self.replicas() == 1 and self.pod_names() == pods

        throughout("one pod ran the jobs", runs_on_the_same_pod, 3 * COOLDOWN)

    def test_a_paused_queue_gets_no_pod_until_it_is_resumed(self):
        self.scale_by(trigger=self.trigger)
        self.ackline("queue", "pause", "default")
        self.wait_for_zero()
        self.add(200, 0)
        throughout("there was no pod", lambda: self.replicas() == 0, 20)
        self.ackline("queue", "resume", "default")
        self.audit()

    def test_shards_are_added_up(self):
        shards = ["orders-1", "orders-2", "orders-3"]
        settings = {"queues": [f"{shard}:1" for shard in shards], "timeoutSeconds": 99}
        self.scale_by(settings, trigger=self.trigger, follow="sum")
        # Any one shard fits in a pod.
        for shard in shards:
            self.ackline("enqueue", shard, "--type=sleep", "--file=-", stdin="90\n" * 3)
        until("three pods", lambda: self.replicas() == 3, seconds=80)


class Streams(EachTrigger, KedaTest):
    trigger = "streams"


class Demand(EachTrigger, KedaTest):
    trigger = "demand"


class Defaults(KedaTest):
    def test_turning_keda_on_and_later_upgrades_keep_the_pods(
        self,
    ):
        self.install(workers={"default": {"concurrency": 4, "replicas": 3}})
        self.kubectl("rollout", "status", self.workers)
        self.add(900, 5)
        pods = self.pod_names()
        for most in [3, 3, 4, 4, 4]:
            self.scale_by(maxReplicas=most)
            until(f"{most} pods", lambda most=most: self.replicas() == most)
            self.assertLessEqual(pods, self.pod_names())
        self.assertNotIn("Scaled down", self.kubectl("get", "event"))

    def test_a_limit_bounds_the_pods(self):
        self.install(config=SLEEP + "[queues.default]\nlimit = 8\n")
        self.scale_by()
        self.add(200, 5)
        self.wait_running(8)
        throughout("there were two pods", lambda: self.replicas() == 2, 40)

    def test_busy_pods_stay_while_redis_is_away_for_longer_than_the_cooldown(self):
        self.scale_by(maxReplicas=3)
        self.add(200, 5)
        self.wait_running(12)
        pods = self.pod_names()
        self.stop_redis()
        throughout("there were three pods", lambda: self.replicas() == 3, COOLDOWN + 20)
        self.kubectl("scale", "statefulset/jobs-ackline-redis", "--replicas=1")
        self.wait_running(12)
        self.assertEqual(self.pod_names(), pods)
