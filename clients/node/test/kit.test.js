const assert = require("node:assert/strict");
const { AsyncLocalStorage } = require("node:async_hooks");
const { test } = require("node:test");
const { App, CancelledError, DisableKeyError, PermanentError, Queue, RetryError, Snooze } = require("ackline");
const { TestKit } = require("ackline/testing");

const runOnce = (handler, options) => new TestKit(new App().handle("t", handler)).run("t", null, options);

test("it records what was enqueued", async () => {
  const kit = new TestKit();
  const queue = new Queue("q", kit.redis);
  const id = await queue.enqueue("t", { a: 1 }, { delay: 1500, meta: { m: "1" } });
  assert.deepEqual(kit.enqueued, [
    { id, queue: "q", type: "t", payload: { a: 1 }, meta: { m: "1" }, fields: { delay: "1500ms" } },
  ]);
  await assert.rejects(queue.wait(id), /needs an app/);
});

test("a run shows what the handler did", async () => {
  const result = await runOnce(
    async (_, job) => {
      job.progress({ since: new Date(0), rows: 5n });
      job.log("halfway", "warn");
      await job.saveCheckpoint(job.checkpoint + 1);
      job.followUp("next", 1, { queue: "other" });
      return "done";
    },
    { checkpoint: 1 },
  );
  assert.equal(result.output, "done");
  assert.deepEqual([result.progress, result.checkpoint], [[{ since: "1970-01-01T00:00:00.000Z", rows: "5" }], 2]);
  assert.deepEqual(result.logs, [{ level: "warn", message: "halfway" }]);
  assert.deepEqual(
    result.followUps.map(({ queue, type }) => [queue, type]),
    [["other", "next"]],
  );
});

test("what a handler throws decides the state", async () => {
  for (const [thrown, expected] of [
    [new Error("a"), ["retrying", "a", undefined, false]],
    [undefined, ["retrying", "undefined", undefined, false]],
    [new PermanentError("a"), ["dead", "a", undefined, false]],
    [new DisableKeyError("a"), ["dead", "a", undefined, false]],
    [new RetryError("a", { retryIn: 30 }), ["retrying", "a", 30, false]],
    [new Snooze(40, { reason: "a", throttle: true }), ["snoozed", "a", 40, true]],
  ]) {
    const { state, error, delay, throttle } = await runOnce(() => Promise.reject(thrown));
    assert.deepEqual([state, error, delay, throttle], expected);
  }
});

test("an output that the worker would not store cannot be read", async () => {
  const app = new App()
    .handle("map", () => ({ index: new Map() }))
    .handle("large", (length) => "x".repeat(length))
    .handle("parent", (_, job) => job.workflow.call("child", { type: "map" }));
  const kit = new TestKit(app);
  const queue = new Queue("q", kit.redis);
  for (const [result, message] of [
    [await kit.run("map", null), /output\.index is an instance of Map/],
    [await kit.run("large", 2 ** 20 - 1), /max_output/],
    [await queue.enqueueAndWait("large", 2 ** 20 - 1), /max_output/],
    [await new TestKit(app, { maxOutput: 10 }).run("large", 9), /max_output/],
  ]) {
    assert.deepEqual([result.state, result.outputTruncated], ["succeeded", true]);
    assert.throws(() => result.output, { name: "OutputUnavailableError", message });
  }
  assert.equal((await kit.run("large", 2 ** 20 - 2)).output.length, 2 ** 20 - 2);
  assert.match((await kit.run("parent", null)).error, /was not stored: output\.index/);
});

test("a handler's declared options hold, unless the job has its own", async () => {
  const app = new App()
    .handle("bad", () => Promise.reject(new Error("no")), { maxAttempts: 2 })
    .handle("hours", (_, job) => Math.round((job.deadline - Date.now()) / 3_600_000), { timeout: 7_200_000 })
    .handle("bytes", (payload) => payload, { raw: true })
    .handle("chain", (_, job) => job.followUp("bytes", Buffer.of(255)));
  const kit = new TestKit(app);
  const queue = new Queue("q", kit.redis);
  assert.equal((await queue.enqueueAndWait("bad", null)).attempts, 2);
  assert.equal((await queue.enqueueAndWait("bad", null, { maxAttempts: 3 })).attempts, 3);
  assert.equal((await kit.run("hours", null)).output, 2);
  for (const payload of [Buffer.from("[1]"), [1]]) {
    assert.deepEqual((await kit.run("bytes", payload)).output, Buffer.from("[1]"));
  }
  assert.deepEqual((await kit.run("chain", null)).followUps[0].payload, Buffer.of(255));
});

test("each job starts with the async context in which the kit was made", async () => {
  const tenant = new AsyncLocalStorage();
  const app = new App().handle("t", (name) => {
    const before = tenant.getStore();
    tenant.enterWith(name);
    return before;
  });
  const kit = tenant.run("start-up", () => new TestKit(app));
  for (const name of ["a", "b"])
    assert.equal((await tenant.run("caller", () => kit.run("t", name))).output, "start-up");
});

test("a payload that parse refuses makes the job dead, unless it snoozes", async () => {
  const snoozing = new App().handle("t", String, { parse: () => Promise.reject(new Snooze(5, { reason: "too new" })) });
  assert.equal((await new TestKit(snoozing).run("t", 1)).state, "snoozed");

  const kit = new TestKit(new App().handle("t", (url) => url.host, { parse: (text) => new URL(text) }));
  assert.equal((await kit.run("t", "https://example.com/a")).output, "example.com");
  const payload = await kit.run("t", "nonsense");
  assert.equal(payload.state, "dead");
  assert.match(payload.error, /The payload is not valid/);
});

test("a signal cancels the job", async () => {
  const signal = AbortSignal.abort(new CancelledError("shutdown"));
  assert.equal((await runOnce((_, job) => job.signal.reason.reason, { signal })).output, "shutdown");
});

test("misuse is refused", async () => {
  assert.match((await runOnce((_, job) => job.progress("x".repeat(4096)))).error, /larger than 4 KiB/);
  assert.match(
    (await runOnce((_, job) => job.followUp("t", [new Set()]))).error,
    /^payload\[0\] is an instance of Set/,
  );
  let ended;
  await runOnce((_, job) => {
    ended = job;
  });
  assert.throws(() => ended.followUp("t", 1), /after the handler had ended/);
  assert.throws(() => new App({ concurrency: 2 }), /Unknown option/);
  assert.throws(() => new App().handle("t", String).handle("t", String), /already a handler/);
  for (const [options, message] of [
    [{ attempts: 1 }, /Unknown option "attempts"/],
    [{ timeout: 0 }, /timeout must be more than 0/],
    [{ backoff: -1 }, /backoff must not be negative/],
    [{ resultTtl: "1h" }, /resultTtl must be a number/],
    [{ maxCrashes: 0 }, /maxCrashes must be a whole number/],
    [{ raw: 1 }, /raw must be true or false/],
  ]) {
    assert.throws(() => new App().handle("t", String, options), message);
  }
});

test("draining retries, resumes, follows up and ends batches", async () => {
  const app = new App()
    .handle("bad", () => Promise.reject(new Error("no")))
    .handle("member", async (_, job) => {
      if (job.checkpoint) return job.followUp("bad", null, { batch: "b", maxAttempts: 2 });
      await job.saveCheckpoint(true);
      throw new Snooze(60_000);
    })
    .handle("callback", (_, job) => job.finishedBatch);
  const kit = new TestKit(app);
  const queue = new Queue("q", kit.redis);
  await queue.enqueue("member", null, { batch: "b" });
  const id = await queue.enqueue("callback", null, { afterBatch: "b" });

  const runs = (await kit.drain()).map(({ type, state }) => `${type} ${state}`);
  assert.deepEqual(runs, ["member snoozed", "member succeeded", "bad retrying", "bad dead", "callback succeeded"]);
  assert.deepEqual((await queue.wait(id)).output, { name: "b", succeeded: 1, dead: 1, cancelled: 0, expired: 0 });
  assert.equal((await queue.enqueueAndWait("bad", null)).attempts, 15);
  assert.deepEqual(kit.enqueued, []);
});

test("a debounced or replacing job takes the place of an unstarted one", async () => {
  const app = new App()
    .handle("echo", (payload) => payload)
    .handle("first", (_, job) => job.followUp("echo", 3, { id: "a", replace: true }));
  const kit = new TestKit(app);
  const queue = new Queue("q", kit.redis);
  await queue.enqueue("first", null);
  await queue.enqueue("echo", 1, { id: "a", delay: 60_000 });
  await queue.enqueue("echo", 2, { id: "a", debounce: 5000 });
  const outputs = (await kit.drain()).map(({ output }) => output);
  assert.deepEqual(outputs, [null, 3]);

  const waits = [4, 5].map((payload) => queue.enqueueAndWait("echo", payload, { id: "a", debounce: 5000 }));
  const awaited = (await Promise.all(waits)).map(({ output }) => output);
  assert.deepEqual(awaited, [5, 5]);
  await assert.rejects(queue.enqueue("echo", 6, { id: "a", replace: "false" }), /replace must be true or false/);
});

test("a duplicate is dropped, gets its original's outcome, and keeps its batch open", async () => {
  const app = new App()
    .handle("echo", (payload) => payload)
    .handle("flow", async (n, job) => n + (await job.workflow.waitForSignal("go")).payload);
  const kit = new TestKit(app);
  const queue = new Queue("q", kit.redis);
  await queue.enqueue("flow", 10, { id: "a" });
  const duplicate = await queue.submit("flow", 20, { id: "a", batch: "b" });
  await queue.enqueue("echo", "callback", { afterBatch: "b" });
  assert.equal(kit.enqueued.length, 2);
  assert.equal((await kit.drain()).length, 1);
  await queue.signal("a", "go", 1);
  assert.equal((await queue.enqueueAndWait("flow", 30, { id: "a" })).output, 11);
  assert.equal((await queue.enqueueAndWait("flow", 40, { id: "a" })).output, 11);
  assert.equal((await queue.wait(duplicate)).output, 11);
  assert.deepEqual(kit.enqueued, []);
});

test("a conflict is dead, and an outcome that was overwritten is an error", async () => {
  const queue = new Queue("q", new TestKit(new App().handle("echo", (payload) => payload)).redis);
  const first = await queue.submit("echo", 1, { id: "a", dedupTtl: 0 });
  const conflict = await queue.submit("echo", 2, { id: "a", key: "b", replace: true });
  const [own, dead] = [await queue.wait(first), await queue.wait(conflict)];
  assert.deepEqual([own.output, own.entryId, dead.state, dead.id], [1, first.entryId, "dead", conflict.entryId]);
  assert.equal((await queue.wait(await queue.enqueue("echo", 3, { id: "a", key: "b" }))).output, 3);
  await assert.rejects(queue.wait(first), /a later job/);
});

test("a replacing job keeps the batch open, and waits for a workflow that has begun", async () => {
  const app = new App()
    .handle("echo", (payload) => payload)
    .handle("flow", async (n, job) => n ?? (await job.workflow.waitForSignal("go")).payload);
  const kit = new TestKit(app);
  const queue = new Queue("q", kit.redis);
  const outputs = async () => (await kit.drain()).map(({ output }) => output);
  await queue.enqueue("echo", "old", { id: "a", batch: "b" });
  await queue.enqueue("echo", "callback", { afterBatch: "b" });
  await queue.enqueue("echo", "new", { id: "a", replace: true });
  assert.deepEqual(await outputs(), ["new", "callback"]);

  await queue.enqueue("flow", null, { id: "f" });
  await kit.drain();
  await queue.enqueue("flow", 2, { id: "f", replace: true });
  assert.deepEqual(await outputs(), []);
  await queue.signal("f", "go", 1);
  assert.deepEqual(await outputs(), [1, 2]);
});

test("a job that disables its key is held, and keeps its batch and its parent waiting", async () => {
  const app = new App()
    .handle("deliver", () => Promise.reject(new DisableKeyError("gone")))
    .handle("parent", (_, job) => job.workflow.call("child", { type: "deliver", payload: null, key: "acme" }));
  const kit = new TestKit(app);
  const queue = new Queue("q", kit.redis);
  const id = await queue.enqueue("deliver", null, { key: "acme", batch: "b", maxAttempts: 1 });
  await queue.enqueue("parent", null, { afterBatch: "b" });
  const runs = (await kit.drain()).map(({ state, error }) => [state, error]);
  assert.deepEqual(runs, [["held", "gone"]]);
  await assert.rejects(queue.wait(id), /has disabled its key/);
  await assert.rejects(queue.enqueueAndWait("parent", null), /has disabled its key/);
});

test("draining gives up on a job that never ends", async () => {
  const kit = new TestKit(new App().handle("t", (_, job) => job.followUp("t", null)));
  await new Queue("q", kit.redis).enqueue("t", null);
  await assert.rejects(kit.drain(), /have not ended after 10000 runs/);
});
