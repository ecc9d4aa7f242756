"""A payload reaches the handler, and its output comes back, unchanged."""

import json

import pytest

from rig.payloads import AWKWARD, canonical


@pytest.mark.parametrize("name", AWKWARD)
def test_a_value_survives(served, name):
    assert canonical(served.output(served.add("echo", AWKWARD[name]))) == canonical(AWKWARD[name])


def test_newlines_in_a_pretty_printed_payload_do_not_end_the_line(served):
    value = {"lines": ["one\ntwo", {"three": 3}]}
    pretty = json.dumps(value, indent=2).replace("\n", "\r\n") + "\n"
    assert served.output(served.add_raw("echo", pretty)) == value


def test_a_megabyte_survives_though_reads_split_its_characters(served):
    text = "é日🦀x" * 100_000
    outcome = served.outcome(served.add("echo", text))
    assert (outcome["state"], outcome.get("output_truncated", False)) == ("succeeded", False)
    # Compared apart, since pytest would take minutes to explain a difference.
    same = outcome["output"] == text
    assert same


@pytest.mark.parametrize("payload", [bytes(range(256)), "not JSON: é".encode()], ids=["binary", "text"])
def test_a_payload_that_is_not_json_comes_as_bytes(served, payload):
    assert served.output(served.add_raw("bytes", payload)) == len(payload)
