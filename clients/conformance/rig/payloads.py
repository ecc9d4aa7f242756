"""Values that a careless JSON round trip changes."""

import json

AWKWARD: dict[str, object] = {
    "non-ascii": {"naïve": "Zoë 日本語 🦀 \u2028\u2029\u0085"},
    "escapes": {"text": 'a\nb\r\t"c" \\ / \x00 </script>'},
    "empty-object": {},
    "empty-array": [],
    "nested-empties": {"object": {}, "array": [], "both": [{}, []], "": ""},
    "numeric-names": {"0": "a", "1": "b"},
    "null": None,
    "false": False,
    "zero": 0,
    "string": "123",
    "numbers": [2**53, -(2**53), 2**53 - 1, 2**31, 0.1, -1.5e-7],
}


def canonical(value: object) -> str:
    """Python holds 0, 0.0 and False equal, but their JSON differs."""
    return json.dumps(value, sort_keys=True)
