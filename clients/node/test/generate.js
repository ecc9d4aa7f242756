// Makes a value from a seed, so that a test and its handler can each make the same one.
const { runInNewContext } = require("node:vm");

class Order {
  total = 5;
}
class Rows extends Array {}

const NUMBERS = [
  0,
  -0,
  0.1,
  -1.5e-7,
  5e-324,
  2 ** 31,
  2 ** 53 - 1,
  2 ** 53,
  -(2 ** 63),
  1.8e18,
  1e21,
  Number.MAX_VALUE,
];
const BIGINTS = [2n ** 53n, -(2n ** 53n), 2n ** 64n - 1n, 10n ** 400n];
const TEXTS = [
  "",
  "a",
  "Zoë 日本語 🦀",
  '"',
  "\\",
  "\\u0022",
  "\n\r\t\0\x7f",
  "\u2028",
  "\ufeff",
  "\ud83d",
  "\udc00",
  "null",
];
const NUMERIC_TEXTS = ["12345678901234567890", ",12345678901234567890", '": 12345678901234567890', "1e400"];
const KEYS = ["a", "total", "0", "", "two words", "é", "__proto__", "constructor", "toJSON", "length", "\ud83d", '"\\'];

/** Each is refused wherever it stands. */
const BAD = [
  () => new Date(0),
  () => new Map([[1, 2]]),
  () => new Set(),
  () => new Order(),
  () => Rows.of(1),
  () => new Error("no"),
  () => new URL("https://example.com"),
  () => new Float32Array(1),
  () => new ArrayBuffer(1),
  () => Object(1),
  () => Object.create({ inherited: 1 }),
  () => Promise.resolve,
  () => /a/,
  () => Symbol("a"),
  () => ({ [Symbol("a")]: 1 }),
  () => Number.NaN,
  () => Number.NEGATIVE_INFINITY,
  () => 5n,
  () => 2n ** 53n - 1n,
  () => runInNewContext("new Date(0)"),
];
const BAD_INSIDE = [...BAD, () => Buffer.of(1), () => Uint8Array.of(1), () => Promise.resolve()];

/**
 * Returns the `value` to send, and the `expected` one that should arrive.
 * About a third of the values have one part that has to be refused, and `badPath` then leads to it.
 */
function generate(seed) {
  let state = Math.imul(seed, 0x9e3779b1) >>> 0;
  const below = (limit) => {
    state = (Math.imul(state, 1664525) + 1013904223) >>> 0;
    return Math.floor((state / 2 ** 32) * limit);
  };
  const pick = (list) => list[below(list.length)];
  const anyFloat = () => {
    const [number] = new Float64Array(Uint32Array.of(below(2 ** 32), below(2 ** 32)).buffer);
    return Number.isFinite(number) ? number : 1;
  };
  const leaves = [
    () => pick([null, true, false]),
    () => below(2000) - 1000,
    () => pick(NUMBERS),
    () => below(2 ** 32) * 10 ** below(14),
    anyFloat,
    () => pick(BIGINTS) * BigInt(1 + below(1000)),
    () => pick(TEXTS) + pick([...TEXTS, ...NUMERIC_TEXTS]) + pick(TEXTS),
    () => String.fromCharCode(below(2 ** 16), below(128)).repeat(pick([1, 60])),
  ];
  const put = (object, key, value) => Object.defineProperty(object, key, { value, enumerable: true });
  const toStep = (key) => (/^[a-z_]+$/i.test(key) ? `.${key}` : `[${JSON.stringify(key)}]`);

  function array(depth, isBad) {
    const parts = Array.from({ length: below(4) }, () => any(depth + 1, false));
    const value = pick([Array, Array, runInNewContext("Array")]).from(parts, (part) => part.value);
    if (!isBad) return { value, expected: parts.map((part) => part.expected) };
    const badPath = `[${parts.length}]`;
    const fault = below(8);
    if (fault === 0) return { value: Object.assign(value, { length: parts.length + 1 }), badPath };
    if (fault === 1) return { value: Object.assign(value, { extra: 1 }), badPath: ".extra" };
    const bad =
      [
        { value: undefined, badPath: "" },
        { value, badPath: "" },
      ][fault - 2] ?? any(depth + 1, true);
    value.push(bad.value);
    return { value, badPath: badPath + bad.badPath };
  }

  function object(depth, isBad) {
    const value = pick([() => ({}), () => ({}), () => Object.create(null), () => runInNewContext("({})")])();
    const expected = {};
    const [badKey, ...keys] = new Set(Array.from({ length: 1 + below(5) }, () => pick(KEYS)));
    for (const key of keys) {
      const part = below(8) === 0 ? {} : any(depth + 1, false);
      put(value, key, part.value);
      if ("expected" in part) put(expected, key, part.expected);
    }
    if (!isBad) return { value, expected };
    const bad = below(8) === 0 ? { value, badPath: "" } : any(depth + 1, true);
    return { value: put(value, badKey, bad.value), badPath: toStep(badKey) + bad.badPath };
  }

  function any(depth, isBad) {
    if (below(5) > depth) return pick([array, object])(depth, isBad);
    if (isBad) return { value: pick(depth === 0 ? BAD : BAD_INSIDE)(), badPath: "" };
    const value = pick(leaves)();
    return { value, expected: value };
  }

  below(1);
  return any(0, below(3) === 0);
}

module.exports = { generate };
