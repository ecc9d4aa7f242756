const assert = require("node:assert/strict");
const { test } = require("node:test");
const { Queue, WaitTimeoutError } = require("ackline");
const { createClient, createCluster } = require("redis");
const { Scene, freePort, until } = require("./support.js");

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
      [{ payload: { a: Number.NaN } }, /NaN at "a"/],
      [{ payload: new Set() }, /a Set/],
      [{ payload: cycle }, /no JSON form/],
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
  });

  await t.test("many jobs keep their order", async () => {
    const jobs = Array.from({ length: 500 }, (_, payload) => ({ type: "t", payload }));
    const ids = await new Queue("many", client).enqueueMany(jobs);
    const stored = await client.xRange("ackline:{many}", "-", "+");
    assert.deepEqual(
      stored.map(({ id, message }) => [id, Number(message.payload)]),
      ids.map((id, index) => [id, index]),
    );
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
  const nodes = [];
  for (const [first, last] of [
    ["0", "8191"],
    ["8192", "16383"],
  ]) {
    const bus = String(await freePort());
    const flags = ["--cluster-enabled", "yes", "--cluster-port", bus, "--cluster-config-file", scene.path()];
    const node = await scene.redis(undefined, ...flags);
    await node.client.sendCommand(["CLUSTER", "ADDSLOTSRANGE", first, last]);
    await nodes[0]?.client.sendCommand(["CLUSTER", "MEET", "127.0.0.1", String(node.port), bus]);
    nodes.push(node);
  }
  for (const { client } of nodes) {
    await until(async () => (await client.sendCommand(["CLUSTER", "INFO"])).includes("cluster_state:ok"));
  }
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
