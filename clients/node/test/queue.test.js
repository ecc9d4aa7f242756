const assert = require("node:assert/strict");
const { test } = require("node:test");
const { inspect } = require("node:util");
const { Queue, WaitTimeoutError } = require("ackline");
const { createClient, createCluster } = require("redis");
const { Scene, withVariables } = require("./support.js");

const timeout = 60_000;
const outcome = JSON.stringify({ id: "a", state: "succeeded", output: 7, finished_at: "2026-01-01T00:00:00Z" });
const entries = async (client, key) => (await client.xRange(key, "-", "+")).map(({ message }) => ({ ...message }));

test("on one Redis", { timeout }, async (t) => {
  const scene = new Scene(t);
  const { client, server, port } = await scene.redis();

  await t.test("every option becomes its field", async () => {
    const id = await new Queue("all", client, { prefix: "p" }).enqueue("t", [], {
      id: "i",
      key: "k",
      delay: -5,
      runAt: new Date(1500),
      expiresIn: 1500.2,
      maxAttempts: 3,
      timeout: 1000,
      batch: "b",
      afterBatch: "a",
      replyTo: "r",
      traceparent: "tp",
      tracestate: "ts",
      meta: { region: "é" },
    });
    assert.equal(id, "i");
    assert.deepEqual(await entries(client, "p:{all}"), [
      {
        type: "t",
        payload: "[]",
        id: "i",
        key: "k",
        delay: "0ms",
        run_at: "1970-01-01T00:00:01.500Z",
        expires_in: "1501ms",
        max_attempts: "3",
        timeout: "1000ms",
        batch: "b",
        after_batch: "a",
        reply_to: "r",
        traceparent: "tp",
        tracestate: "ts",
        region: "é",
      },
    ]);
  });

  await t.test("one bad job stops all from being sent", async () => {
    const cycle = {};
    cycle.self = cycle;
    const cases = [
      [{ jobId: "a" }, /Unknown option "jobId"/],
      [{ type: undefined }, /type must/],
      [{ id: "1700000000000-0" }, /stream entry/],
      [{ id: "" }, /id must/],
      [{ key: "é".repeat(129) }, /256 bytes/],
      [{ batch: "a\n" }, /control characters/],
      [{ delay: "5s" }, /milliseconds/],
      [{ delay: Number.NaN }, /milliseconds/],
      [{ timeout: 0 }, /more than 0/],
      [{ maxAttempts: 1.5 }, /whole number/],
      [{ runAt: new Date(Number.NaN) }, /valid Date/],
      [{ meta: { Delay: "1s" } }, /reserved/],
      [{ meta: { _a: "1" } }, /reserved/],
      [{ meta: { a: "1", A: "2" } }, /twice/],
      [{ meta: { a: 1 } }, /meta\.a/],
      [{ meta: new Map() }, /plain object/],
      [{ payload: { a: Number.NaN } }, /payload\.a is NaN/],
      [{ payload: new Set() }, /instance of Set/],
      [{ payload: cycle }, /payload\.self is a cycle/],
    ];
    const good = { type: "t", payload: 1 };
    for (const [bad, message] of cases) {
      await assert.rejects(new Queue("bad", client).enqueueMany([good, { ...good, ...bad }]), message);
    }
    await assert.rejects(new Queue("bad", client).enqueueAndWait("t", 1, { wait: { timeout: -1 } }), /timeout/);
    assert.equal(await client.exists("ackline:{bad}"), 0);
    assert.throws(() => new Queue("a{b}", client), /queue's name/);
    assert.throws(() => new Queue("q", "redis://"), /Expected a client/);
    assert.throws(() => new Queue("q", createClient({ legacyMode: true })), /legacyMode/);
    assert.throws(() => new Queue("q", createClient({ keyPrefix: "staging:" })), /keyPrefix/);
  });

  await t.test("the prefix is the worker's variable, unless one is given", async () => {
    await withVariables({ ACKLINE_PREFIX: "shop" }, async () => {
      await new Queue("prefixed", client).enqueue("t", 1);
      await new Queue("prefixed", client, { prefix: "own" }).enqueue("t", 1);
    });
    assert.deepEqual((await client.keys("*{prefixed}")).sort(), ["own:{prefixed}", "shop:{prefixed}"]);
  });

  await t.test("an output that Redis had no room for cannot be read, and the rest can", async () => {
    const dropped = { ...JSON.parse(outcome), output: null, output_truncated: true, output_dropped: true };
    await client.set("ackline:{dropped}:result:a", JSON.stringify(dropped));
    const read = await new Queue("dropped", client).wait("a");
    assert.throws(() => read.output, { name: "OutputUnavailableError", id: "a", message: /Redis was full/ });
    for (const text of [inspect(read), JSON.stringify(read), inspect({ ...read })]) assert.match(text, /succeeded/);
  });

  await t.test("a redacted output is marked", async () => {
    await client.set("ackline:{marked}:result:a", JSON.stringify({ ...JSON.parse(outcome), output_redacted: true }));
    const { output, outputRedacted } = await new Queue("marked", client).wait("a");
    assert.deepEqual([output, outputRedacted], [7, true]);
  });

  await t.test("a wait leaves the connection free", async () => {
    const waiting = new Queue("free", client).enqueueAndWait("t", 1);
    const [{ reply_to }] = await entries(client, "ackline:{free}");
    await client.xAdd(`ackline:{free}:reply:${reply_to}`, "*", { id: "result", result: outcome });
    assert.equal((await waiting).output, 7);
  });

  await t.test("a wait ends with its timeout, its signal or a refusal", async () => {
    const queue = new Queue("ends", client);
    await assert.rejects(queue.wait("a", { timeout: 20 }), { name: "WaitTimeoutError", id: "a" });
    await assert.rejects(queue.wait("a", { signal: AbortSignal.timeout(20) }), { name: "TimeoutError" });
    await client.lPush("ackline:{ends}:result:a", "x");
    await assert.rejects(queue.wait("a"), /WRONGTYPE/);
  });

  await t.test("while Redis is away, a short wait times out and a long one goes on", async () => {
    const queue = new Queue("away", client);
    const long = queue.wait("a");
    server.kill("SIGKILL");
    await server.ended;
    await assert.rejects(queue.wait("a", { timeout: 50 }), WaitTimeoutError);
    await (await scene.redis(port)).client.set("ackline:{away}:result:a", outcome);
    assert.equal((await long).output, 7);
  });
});

test("on a Cluster, each queue's commands reach its node", { timeout }, async (t) => {
  const scene = new Scene(t);
  const nodes = await scene.cluster();
  const rootNodes = [{ url: nodes[0].url }];
  const cluster = await scene.connect(createCluster({ rootNodes, maxCommandRedirections: 0 }));

  for (const [index, name] of ["b", "a"].entries()) {
    const queue = new Queue(name, cluster);
    await queue.enqueue("t", name);
    assert.deepEqual(await entries(nodes[index].client, `ackline:{${name}}`), [{ type: "t", payload: `"${name}"` }]);
    await cluster.set(`ackline:{${name}}:result:a`, outcome);
    assert.equal((await queue.wait("a")).output, 7);
  }
});
