"""The plain manifests, and the way from them to the chart."""

import json
import shutil
import tempfile
from pathlib import Path

from install import IMAGE, REDIS_IMAGE, ROOT, InstallTest, own_cluster_only


class ManifestTest(InstallTest):
    def apply(self, **settings):
        """Applies the folder k8s, with pods that suit a small node."""
        small = [
            {
                "op": "add",
                "path": "/spec/template/spec/containers/0/resources/requests/cpu",
                "value": "20m",
            },
        ]
        images = {"ackline": IMAGE, "redis": REDIS_IMAGE}
        overlay = {
            "resources": ["k8s"],
            "images": [
                {"name": name, "newName": own.split(":")[0], "newTag": "local"}
                for name, own in images.items()
            ],
            "patches": [{"target": {"kind": "Deployment"}, "patch": json.dumps(small)}],
            **settings,
        }
        with tempfile.TemporaryDirectory() as folder:
            shutil.copytree(ROOT / "k8s", Path(folder, "k8s"))
            Path(folder, "kustomization.yaml").write_text(json.dumps(overlay))
            self.kubectl("apply", "--kustomize", folder)
        self.kubectl("rollout", "status", self.serve)
        self.kubectl("rollout", "status", self.workers)

    def setUp(self):
        super().setUp()
        self.kubectl(
            "create", "secret", "generic", "redis", "--from-literal=password=p@ss word"
        )
        self.kubectl(
            "create", "secret", "generic", "ackline", "--from-literal=api-key=unused"
        )


@own_cluster_only
class Elsewhere(ManifestTest):
    serve, workers = "deploy/eu-ackline-serve", "deploy/eu-ackline-worker"

    def test_another_namespace_and_a_name_prefix(self):
        self.apply(
            namespace=self.namespace,
            namePrefix="eu-",
            transformers=["k8s/addresses"],
        )
        self.add(10, 0)
        self.audit()


@own_cluster_only
class ToTheChart(ManifestTest):
    namespace = "ackline"
    serve, workers = "deploy/ackline-serve", "deploy/ackline-worker"

    def test_from_the_manifests_to_the_chart(self):
        self.apply()
        self.add(300, 5)
        self.wait_running(40)

        self.serve = InstallTest.serve
        self.install(
            redis={"url": "redis://redis.ackline.svc:6379", "existingSecret": "redis"},
            workers={"default": {"concurrency": 40}},
        )
        self.kubectl("delete", "deployment", "ackline-worker", "ackline-serve")
        self.add(100, 1)
        self.assertEqual(self.audit().get("reclaimed", 0), 0)
