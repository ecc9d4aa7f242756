const assert = require("node:assert/strict");
const { test } = require("node:test");
const { OutputUnavailableError, Queue } = require("ackline");
const { Scene, until } = require("./support.js");

test("under a real worker", { timeout: 60_000 }, async (t) => {
  const scene = new Scene(t);
  const { url, client } = await scene.redis();
  const worker = scene.worker(url, require.resolve("./programs/general.js"), "--concurrency", "8");
  const queue = new Queue("q", client);
  const wait = { timeout: 20_000 };
  const run = (type, payload, options) => queue.enqueueAndWait(type, payload, { maxAttempts: 1, wait, ...options });

  await t.test("values survive the round trip", async () => {
    const payload = {
      big: [2n ** 64n - 1n, -(2n ** 63n), Number.MAX_SAFE_INTEGER, 0.1234567890123456],
      text: 'é😀\u2028 \\", 12345678901234567890\n\\',
      empty: [{}, []],
      long: "€".repeat(100_000),
    };
    assert.deepEqual((await run("echo", payload)).output, payload);
    assert.deepEqual((await run("echo", Uint8Array.of(255, 0))).output, Buffer.of(255, 0));
  });

  await t.test("one process runs several jobs at once", async () => {
    const ids = await queue.enqueueMany(Array(8).fill({ type: "meet", payload: 8 }));
    const outcomes = await Promise.all(ids.map((id) => queue.wait(id, wait)));
    assert.equal(new Set(outcomes.map(({ output }) => output)).size, 1);
    assert.equal(outcomes[0].state, "succeeded");
  });

  await t.test("a checkpoint outlasts a snooze", async () => {
    assert.deepEqual((await run("resume", null)).output, { row: 2n ** 60n });
  });

  await t.test("an id means the job that this Queue has added", async () => {
    const other = new Queue("q", client);
    const options = { id: "again", dedupTtl: 0 };
    await queue.enqueueMany([{ type: "echo", payload: 1, ...options }]);
    assert.equal((await other.wait("again", wait)).output, 1);
    await other.enqueueAndWait("echo", 2, options);
    await assert.rejects(queue.wait("again", wait), { name: "UnknownOutcomeError", message: /a later job/ });
    // It has had its answer, so the id means the newest job again, but never another tenant's.
    assert.equal((await queue.wait("again", wait)).output, 2);
    await other.enqueueAndWait("echo", 3, { ...options, key: "other" });
    await assert.rejects(queue.wait("again", wait), /a later job/);
  });

  await t.test("tenants that share a Queue and an id get only their own outcomes", async () => {
    const ask = async (key) => (await queue.wait(await queue.enqueue("echo", key, { id: "both", key }), wait)).output;
    assert.deepEqual(await Promise.all(["x", "y"].map(ask)), ["x", null]);

    const tickets = [];
    for (const key of "xyx") tickets.push(await queue.submit("echo", key, { id: "shared", key }));
    await assert.rejects(queue.wait("shared", wait), /several types or keys/);
    const outputs = await Promise.all(tickets.map(async (ticket) => (await queue.wait(ticket, wait)).output));
    assert.deepEqual(outputs, ["x", null, "x"]);
  });

  await t.test("a follow-up runs", async () => {
    await run("chain", null);
    assert.equal((await queue.wait("child", wait)).output, "next");
  });

  await t.test("a workflow sleeps, steps, calls and waits at once", async () => {
    const id = await queue.enqueue("together", null, { maxAttempts: 1 });
    await queue.signal(id, "go", "now", { delay: 50 });
    assert.deepEqual((await queue.wait(id, wait)).output, [null, 1, 2n ** 60n, { payload: "now" }]);
  });

  await t.test("a child whose output is too large fails the call", async () => {
    const { state, error } = await run("parent", { type: "large", payload: 2 ** 21 });
    assert.equal(state, "dead");
    assert.match(error, /The output of job \S+ was not stored: .*max_output/);
  });

  await t.test("a timeout aborts the signal", async () => {
    assert.equal((await run("stop", null, { timeout: 200 })).output, "timeout");
  });

  await t.test("a duplicate gets the original's outcome", async () => {
    await run("echo", "first", { id: "same" });
    assert.equal((await run("echo", "second", { id: "same" })).output, "first");
  });

  await t.test("an error that is not valid Unicode is still reported", async () => {
    const { state, error } = await run("surrogate", null);
    assert.equal(state, "dead");
    assert.match(error, /half \ufffd/);
  });

  await t.test("a job whose output cannot be stored has succeeded, with its follow-ups", async () => {
    for (const [type, payload, reason] of [
      ["unstorable", null, /^output\.total is NaN/],
      ["large", 2 ** 26, /larger than 64 MiB/],
    ]) {
      const outcome = await run(type, payload, { maxAttempts: 3 });
      assert.deepEqual([outcome.state, outcome.attempts, outcome.outputTruncated], ["succeeded", 1, true]);
      assert.match(outcome.outputError, reason);
      assert.throws(() => outcome.output, OutputUnavailableError);
    }
    assert.equal((await queue.wait("after-unstorable", wait)).output, "still added");
  });

  await t.test("the worker accepts every option of a declaration", async () => {
    assert.equal((await run("declared", null, { maxAttempts: undefined, timeout: 20_000 })).output, 2);
  });

  await t.test("an error has all its inner errors, and none of their properties", async () => {
    const { error } = await run("wrapped", "mixed");
    assert.deepEqual(
      error.split("\n").filter((line) => !line.startsWith("    at ")),
      [
        "Error: outer",
        "",
        "Error: outer",
        "Caused by: AggregateError: group",
        "Includes: RangeError: first",
        "Caused by: a string",
        "Includes: Error: second",
        "Caused by: an object",
        "Includes: Error: same (2 times)",
      ],
    );
    assert.match(error, /RangeError: first\n {4}at .*general\.js/);
  });

  await t.test("frames and then long messages give way, so that no inner error is lost", async () => {
    const long = (await run("wrapped", "long")).error;
    for (let level = 0; level < 300; level++) assert.match(long, new RegExp(`Error: level ${level}$`, "m"));
    assert.match((await run("wrapped", "wordy")).error, /Caused by: Error: €+…\nCaused by: Error: inner$/);
  });

  await t.test("onExit runs when the worker stops", async () => {
    worker.kill("SIGTERM");
    await until(() => worker.output.includes("closed down"));
    assert.equal(await worker.ended, 0);
  });
});
