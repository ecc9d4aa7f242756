const assert = require("node:assert/strict");
const { test } = require("node:test");
const { OutputUnavailableError, Queue } = require("ackline");
const stored = require("./fixtures/stored-by-0.1.1.json");
const { generate } = require("./generate.js");
const { Scene } = require("./support.js");

// `FIRST_SEED=123 SEEDS=1` repeats a failure.
const FIRST_SEED = Number(process.env.FIRST_SEED ?? 1);
const SEEDS = Number(process.env.SEEDS ?? 200);

const nest = (depth) => (depth === 0 ? 1 : [nest(depth - 1)]);

test("values, under a real worker", { timeout: 60_000 + SEEDS * 200 }, async (t) => {
  const scene = new Scene(t);
  const { url, client } = await scene.redis();
  scene.worker(url, require.resolve("./programs/values.js"), "--concurrency", "32", "--max-attempts", "1");
  const queue = new Queue("q", client);
  const run = (type, payload, options) => queue.enqueueAndWait(type, payload, options);

  /** Each resolves to `true` if the value has arrived equal, and rejects with the refusal. */
  const verdict = ({ state, error, output }) => (state === "succeeded" ? output : Promise.reject(new Error(error)));
  const routes = {
    argument: [
      "payload",
      async (seed, { value }) => verdict(await run("argument", value, { meta: { seed: `${seed}` } })),
    ],
    output: [
      "output",
      async (seed, { expected }) => {
        const outcome = await run("output", seed);
        assert.equal(outcome.state, "succeeded");
        assert.deepEqual(outcome.output, expected);
        return true;
      },
    ],
    signal: [
      "payload",
      async (seed, { value }) => {
        await queue.signal(`signalled-${seed}`, "go", value);
        return verdict(await run("signal", seed, { id: `signalled-${seed}` }));
      },
    ],
    "step's result, also when replayed": ["result", async (seed) => verdict(await run("step", seed))],
    checkpoint: ["checkpoint[0]", async (seed) => verdict(await run("checkpoint", seed))],
    child: ["payload", async (seed) => verdict(await run("child", seed))],
    "follow-up": [
      "payload",
      async (seed) => (await verdict(await run("followUp", seed))) && verdict(await queue.wait(`follow-up-${seed}`)),
    ],
  };

  for (const [route, [root, send]] of Object.entries(routes)) {
    await t.test(`as ${route}, a value arrives equal or is refused with its path`, async (t) => {
      let next = FIRST_SEED;
      let accepted = 0;
      async function trySeeds() {
        for (let seed = next++; seed < FIRST_SEED + SEEDS; seed = next++) {
          const sample = generate(seed);
          const result = await send(seed, sample).catch((error) => error.message);
          const isRight = "expected" in sample ? result === true : `${result}`.includes(`${root}${sample.badPath} `);
          assert.ok(isRight, `The seed ${seed}, with the bad path ${sample.badPath}, gave: ${result}`);
          if (result === true) accepted++;
        }
      }
      await Promise.all(Array.from({ length: 25 }, trySeeds));
      t.diagnostic(`${accepted} of ${SEEDS} values were accepted`);
    });
  }

  await t.test("ordinary values are accepted, and a large number stays a number", async () => {
    const order = { id: 7, items: [{ sku: "a", price: 1.25 }], paid: false, note: null, nanos: Date.now() * 1e6 };
    assert.deepEqual((await run("echo", { ...order, coupon: undefined })).output, order);
  });

  await t.test("a refusal says what to do", async () => {
    await assert.rejects(queue.enqueue("echo", { order: { items: [{ due: new Date() }] } }), {
      name: "TypeError",
      message: "payload.order.items[0].due is an instance of Date, which JSON cannot carry. Use value.toISOString()",
    });
    await assert.rejects(queue.enqueue("echo", { file: Buffer.of(1) }), /payload\.file .* value\.toString\("base64"\)/);
  });

  await t.test("deep values arrive, up to a limit that is reported", async () => {
    assert.deepEqual((await run("echo", nest(100))).output, nest(100));
    const deep = await run("echo", nest(1000));
    assert.throws(() => deep.output, OutputUnavailableError);
    assert.match(deep.outputError, /^output\[0\].* is nested more than 100 levels deep/);
    await assert.rejects(queue.enqueue("echo", nest(1001)), /nested more than 1000 levels deep/);
  });

  await t.test("bytes arrive as bytes, or are refused", async () => {
    const json = Buffer.from(' {"a": 1.0}\n');
    for (const bytes of [Buffer.of(255, 0), Buffer.from("text"), Buffer.from("\ufeff1")]) {
      assert.deepEqual((await run("echo", bytes)).output, bytes);
    }
    assert.deepEqual((await run("bytes", json, { raw: true })).output, json);
    assert.deepEqual((await run("relay", json.toString())).output, json);
    await assert.rejects(queue.enqueue("echo", json), /payload is bytes that are valid JSON.*raw: true/);
    await assert.rejects(queue.enqueue("echo", Buffer.of()), /payload has no bytes/);
    await assert.rejects(queue.enqueue("bytes", "text", { raw: true }), /must be a Buffer/);
  });

  await t.test("jobs and signals that the last release has added arrive as they did", async () => {
    const add = (fields) => client.sendCommand(["XADD", "ackline:{q}", "*", ...fields]);
    for (const [name, { job, signal, arrived }] of Object.entries(stored)) {
      assert.equal((await queue.wait(await add(job))).output, arrived);
      await add(signal);
      assert.equal((await run("showSignal", null, { id: `signalled-${name}` })).output, arrived);
    }
  });
});
