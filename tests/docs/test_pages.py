"""The README and the tutorial work as they are written. scripts/test-docs runs this."""

import os
import tempfile
import unittest
from pathlib import Path

from reader import Reader, blocks

ROOT = Path(__file__).resolve().parents[2]
TARGET = ROOT / "target"
# These stand in for a compiler and a cluster.
CARGO = f"""case "$*" in
"run --example hello -- "*) shift 4; exec {TARGET}/debug/examples/hello "$@" ;;
"run -- "*) shift 2; exec ackline "$@" ;;
*) exit 127 ;;
esac"""
HELM = f'[ "$1" = install ] && shift && exec {TARGET}/tools/bin/helm template "$@"'


class PageTest(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        programs = self.folder / ".bin"
        programs.mkdir()
        (programs / "ackline").symlink_to(TARGET / "debug/ackline")
        (programs / "redis-server").symlink_to(os.environ["TEST_REDIS_SERVER"])
        for name, script in {"cargo": CARGO, "helm": HELM}.items():
            (programs / name).write_text(f"#!/bin/sh\n{script}\n")
            (programs / name).chmod(0o755)
        environment = {
            "PATH": f"{programs}:{TARGET}/python-client/venv/bin:{os.environ['PATH']}",
            "PYTHONPATH": str(ROOT / "clients/python/src"),
            "HOME": str(self.folder),
            "ACKLINE": str(ROOT),
            "REGISTRY": "registry.example",
        }
        self.reader = Reader(self.folder, environment)
        self.addCleanup(self.reader.close)


class Readme(PageTest):
    def test_the_demo_and_the_first_job_in_each_language(self):
        [demo, _] = next(
            text for language, text in blocks(ROOT / "README.md") if language == "sh"
        ).splitlines()
        self.reader.expect(demo, [])
        (self.folder / "node_modules").symlink_to(TARGET / "node/node_modules")
        (self.folder / "vendor").symlink_to(TARGET / "php/vendor")
        self.reader.expect("redis-server &", [])
        self.reader.expect("redis-cli ping", ["PONG"])
        self.reader.follow(ROOT / "README.md")
        self.assertEqual(self.reader.commands, 13)
        shown, built = (
            Path(base, "examples/hello.rs").read_text() for base in [self.folder, ROOT]
        )
        self.assertEqual(shown[shown.index("use ") :], built[built.index("use ") :])


class Tutorial(PageTest):
    def test_every_step(self):
        self.reader.follow(ROOT / "docs/tutorial.md")
        self.assertGreater(self.reader.commands, 25)


class Outbox(PageTest):
    def test_the_first_job(self):
        self.reader.expect("redis-server &", [])
        self.reader.expect("redis-cli ping", ["PONG"])
        self.reader.follow(ROOT / "docs/outbox.md")
        self.assertEqual(self.reader.commands, 5)


class Excerpts(unittest.TestCase):
    def test_the_rust_guide_quotes_the_example_service(self):
        source = "".join(
            path.read_text() for path in (ROOT / "examples/service").iterdir()
        )
        excerpts = [
            text
            for language, text in blocks(ROOT / "docs/rust.md")
            if language == "rust"
        ]
        self.assertTrue(excerpts)
        for excerpt in excerpts:
            self.assertIn("".join(excerpt.split()), "".join(source.split()))
