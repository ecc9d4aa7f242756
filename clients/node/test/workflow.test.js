const assert = require("node:assert/strict");
const { existsSync, readFileSync, writeFileSync } = require("node:fs");
const { test } = require("node:test");
const { setImmediate: nextTurn } = require("node:timers/promises");
const { App, ChildFailedError, DisableKeyError, PermanentError, Queue, Snooze } = require("ackline");
const { TestKit } = require("ackline/testing");
const { Scene, until, withVariables } = require("./support.js");

const MONTH = 30 * 86_400_000;

function setUp(handler) {
  const app = new App()
    .handle("flow", handler)
    .handle("double", (number) => number * 2)
    .handle("approve", async (_, { workflow }) => (await workflow.waitForSignal("go")).payload)
    .handle("bad", () => Promise.reject(new PermanentError("no")));
  const kit = new TestKit(app);
  const drain = async () => (await kit.drain()).map(({ type, state }) => `${type} ${state}`);
  return { kit, drain, queue: new Queue("q", kit.redis) };
}

const run = (handler) => setUp((_, job) => handler(job.workflow, job)).kit.run("flow", null);

test("a retry gets the same values from stored steps, and runs the step that threw again", async () => {
  const calls = [];
  const seen = [];
  const { queue } = setUp(async (_, { workflow, attempt }) => {
    for (const value of [{ at: 1e18, big: 2n ** 60n }, undefined]) {
      seen.push(await workflow.step("same", () => calls.push("same") && value));
    }
    return workflow.step("flaky", () => (calls.push("flaky") && attempt === 1 ? Promise.reject(new Error("no")) : 7));
  });
  const { output, attempts } = await queue.enqueueAndWait("flow", null);
  assert.deepEqual([output, attempts, calls], [7, 2, ["same", "same", "flaky", "flaky"]]);
  const values = [{ at: 1e18, big: 2n ** 60n }, null];
  assert.deepEqual(seen, [...values, ...values]);
});

test("a run skips sleeps and timeouts, and runs its children but no other job", async () => {
  const { kit, queue } = setUp(async (_, { workflow }) => [
    await workflow.sleep("month", MONTH),
    await workflow.waitForSignal("go", { timeout: MONTH }),
    await workflow.call("one", { type: "double", payload: 1, queue: "other" }),
    await workflow.callAll(
      "many",
      [2, 3].map((payload) => ({ type: "double", payload })),
    ),
    await workflow.callAll("none", []),
  ]);
  await queue.enqueue("double", 9);
  assert.deepEqual((await kit.run("flow", null)).output, [null, null, 2, [4, 6], []]);
  assert.equal(kit.enqueued.length, 1);
});

test("a failed child rejects the call with every outcome, and uncaught makes the job dead", async () => {
  const jobs = [{ type: "bad" }, { type: "double", payload: 2 }];
  let caught;
  await run(async (workflow) => {
    caught = await workflow.callAll("both", jobs).catch((error) => error);
  });
  assert.ok(caught instanceof ChildFailedError);
  assert.deepEqual(
    caught.outcomes.map(({ state, output, error }) => `${state} ${output} ${error?.split("\n")[0]}`),
    ["dead null PermanentError: no", "succeeded 4 undefined"],
  );
  const { state, error } = await run((workflow) => workflow.callAll("both", jobs));
  assert.equal(state, "dead");
  assert.match(error, /^The call "both" failed for 1 of 2 jobs\. Job \S+ is dead: PermanentError: no/);
});

test("signals arrive before and between drains, and a missing one is plain to see", async () => {
  const { kit, queue, drain } = setUp(async (_, { workflow }) => [
    await workflow.waitForSignal("go", { timeout: 1000 }),
    await workflow.waitForSignal("go").catch(() => "swallowed"),
  ]);
  await queue.signal("a", "go", 1);
  await queue.signal("b", "go", 2);
  await queue.enqueue("flow", null, { id: "a", batch: "all" });
  await queue.enqueue("double", 1, { afterBatch: "all" });
  const [{ state, awaitedSignals }, ...others] = await kit.drain();
  assert.deepEqual([state, awaitedSignals, others], ["suspended", ["go"], []]);
  await assert.rejects(queue.wait("a"), /waits for the signal "go"/);

  await queue.signal("a", "go");
  assert.deepEqual(await drain(), ["flow succeeded", "double succeeded"]);
  const { output, attempts } = await queue.wait("a");
  assert.deepEqual([output, attempts], [[{ payload: 1 }, { payload: null }], 1]);
  assert.deepEqual(kit.signals, [{ queue: "q", jobId: "b", name: "go", payload: 2 }]);
});

test("a parent stays suspended while its child waits for a signal", async () => {
  const handler = (_, { workflow }) => workflow.call("child", { type: "approve" });
  const { state, awaitedSignals } = await setUp(handler).kit.run("flow", null);
  assert.deepEqual([state, awaitedSignals], ["suspended", ["go"]]);

  const { kit, queue } = setUp(handler);
  const id = await queue.enqueue("flow", null);
  const [, child] = await kit.drain();
  await assert.rejects(queue.wait(id), /waits for the signal "go"/);
  await queue.signal(child.id, "go", "yes");
  assert.equal((await queue.wait(id)).output, "yes");
});

test("under Promise.all, steps are stored and calls are made before the job suspends", async () => {
  const calls = [];
  const { queue, drain } = setUp((_, { workflow }) => {
    const slow = (name) => workflow.step(name, () => nextTurn().then(() => nextTurn(calls.push(name))));
    return Promise.all([
      workflow.call("first", { type: "double", payload: 5 }),
      slow("a").then(() => slow("b")),
      workflow.sleep("nap", 1).then(() => workflow.call("second", { type: "double", payload: 6 })),
    ]);
  });
  const id = await queue.enqueue("flow", null, { id: "a" });
  assert.deepEqual(await drain(), ["flow suspended", "double succeeded", "double succeeded", "flow succeeded"]);
  assert.deepEqual((await queue.wait(id)).output, [10, 2, 12]);
  assert.deepEqual(calls, ["a", "b"]);
});

test("a rejection beside a suspension is a failure, and the step under way is still stored", async () => {
  const calls = [];
  const { queue, drain } = setUp((_, { workflow, attempt }) =>
    Promise.all([
      workflow.waitForSignal("go"),
      workflow
        .step("slow", () => nextTurn().then(() => calls.push(`slow ${attempt}`)))
        .then(() => workflow.step("next", () => calls.push(`next ${attempt}`))),
      workflow.step("flaky", () => assert.notEqual(attempt, 1)),
    ]),
  );
  await queue.enqueue("flow", null);
  assert.deepEqual(await drain(), ["flow retrying", "flow suspended"]);
  assert.deepEqual(calls, ["slow 1", "next 2"]);
});

test("an operation or a follow-up inside a step makes the job dead", async () => {
  for (const [method, misuse] of Object.entries({
    "workflow.step": (job) => job.workflow.step("inner", () => 1),
    "workflow.sleep": (job) => job.workflow.sleep("inner", 1),
    "workflow.call": (job) => job.workflow.call("inner", { type: "double" }),
    "workflow.callAll": (job) => job.workflow.callAll("inner", []),
    "workflow.waitForSignal": (job) => job.workflow.waitForSignal("inner"),
    "workflow.first": (job) => job.workflow.first("inner", { signals: ["go"] }),
    "workflow.patched": (job) => job.workflow.patched("inner"),
    "workflow.continueAsNew": (job) => job.workflow.continueAsNew(null),
    "workflow.onCancel": (job) => job.workflow.onCancel(() => {}),
    followUp: (job) => job.followUp("double", 1),
  })) {
    const { state, error } = await run((workflow, job) =>
      Promise.all([workflow.step("quick", () => 1), workflow.step("outer", () => nextTurn(job).then(misuse))]),
    );
    assert.equal(state, "dead");
    assert.equal(error, `${method} cannot be called inside a step. Move it out of the step "outer"`);
  }
});

test("a follow-up beside a step is added once", async () => {
  const { queue, drain } = setUp(async (_, job) => {
    const step = job.workflow.step("slow", () => nextTurn().then(nextTurn));
    await nextTurn();
    job.followUp("bad", null);
    await step;
    await job.workflow.call("child", { type: "double", payload: 1 });
  });
  await queue.enqueue("flow", null);
  assert.deepEqual(await drain(), ["flow suspended", "double succeeded", "flow succeeded", "bad dead"]);
});

test("a step's snooze or disabled key shows in the run's result", async () => {
  const throwing = (thrown) =>
    setUp((_, { workflow }) => workflow.step("a", () => Promise.reject(thrown))).kit.run("flow", null, { key: "k" });
  const { state, delay, throttle, error } = await throwing(new Snooze(1500, { reason: "later", throttle: true }));
  assert.deepEqual([state, delay, throttle, error], ["snoozed", 1500, true, "later"]);
  const plain = await throwing(new Snooze(1));
  assert.deepEqual([plain.state, plain.delay, plain.throttle], ["snoozed", 1, false]);
  const held = await throwing(new DisableKeyError("gone"));
  assert.deepEqual([held.state, held.error], ["held", "gone"]);
});

test("code that a suspended run has left behind is logged when it goes on", async (t) => {
  const printed = t.mock.method(console, "error", () => {});
  for (const [goOn, expected] of [
    [(workflow) => workflow.sleep("late", 1), /has come to the sleep "late" after/],
    [() => 1, /has returned after/],
    [() => assert.fail(), /has thrown an error after/],
  ]) {
    let answer;
    const { id, state, logs } = await run(async (workflow) => {
      void (async () => await workflow.waitForSignal("go"))();
      await new Promise((resolve) => {
        answer = resolve;
      });
      return goOn(workflow);
    });
    assert.deepEqual([state, logs], ["suspended", []]);
    answer();
    await nextTurn();
    const [{ level, message }, ...others] = logs;
    assert.deepEqual([level, others, printed.mock.calls.at(-1).arguments], ["error", [], [message]]);
    assert.match(message, expected);
    assert.ok(message.includes(`job ${id} `));
  }
});

test("workflow misuse is refused", async () => {
  const forever = (workflow) => workflow.continueAsNew(null);
  for (const [handler, expected, message] of [
    [(workflow) => workflow.step("a", () => ({ at: new Date() })), "dead", /step "a" cannot be stored: result\.at /],
    [(workflow) => workflow.step("a", () => "x".repeat(2 ** 20)), "dead", /larger than 1024 KiB/],
    [(workflow) => workflow.call("a", { type: "double", id: "mine" }), "dead", /cannot have the field id/],
    [(workflow) => workflow.step("", () => 1), "retrying", /name must be/],
    [(workflow) => workflow.step("a", 1), "retrying", /must be a function/],
    [(workflow) => workflow.sleep("a", "1h"), "retrying", /milliseconds/],
    [(workflow) => workflow.waitForSignal("a", { within: 1 }), "retrying", /Unknown option/],
    [(workflow) => workflow.step("a", () => 1, { backoff: 1 }), "retrying", /need maxAttempts/],
    [(workflow) => workflow.step("a", () => 1, { maxAttempts: 0 }), "retrying", /maxAttempts must be/],
    [(workflow) => workflow.first("a", {}), "retrying", /needs a signal, a sleep or a job/],
    [(workflow) => workflow.first("a", { signals: "go" }), "retrying", /must be an array/],
    [(workflow) => workflow.first("a", { sleeps: [1] }), "retrying", /must be a plain object/],
    [(workflow) => workflow.first("a", { signals: ["b"], sleeps: { b: 1 } }), "retrying", /different names/],
    [(workflow) => workflow.continueAsNew(new Date()), "retrying", /instance of Date/],
    [(workflow) => workflow.onCancel("refund"), "retrying", /must be a function/],
  ]) {
    const { state, error } = await run(handler);
    assert.match(error, message);
    assert.equal(state, expected);
  }
  await assert.rejects(run(forever), /1,?000/);
  const { queue } = setUp(() => {});
  await assert.rejects(queue.signal("a", "go", Buffer.of(1)), /must be JSON/);
  await assert.rejects(queue.signal("a", "go", 1, { key: "k" }), /Unknown option/);
  await assert.rejects(queue.signal(undefined, "go"), /job's id must be/);
});

test("a signal's id counts for one workflow and one name, and takes no job's id", async () => {
  const { kit, queue } = setUp(async (_, { workflow }) => {
    const next = (name) => workflow.waitForSignal(name, { timeout: 1000 });
    return [await next("go"), await next("go"), await next("other")];
  });
  for (const id of ["a", "b"]) {
    for (const name of ["go", "go", "other"]) await queue.signal(id, name, id, { id: "a" });
    assert.deepEqual(kit.enqueued, []);
    const { output } = await queue.enqueueAndWait("flow", null, { id });
    assert.deepEqual(output, [{ payload: id }, null, { payload: id }]);
  }
});

test("a signal is listed until a wait has returned it", async () => {
  const { kit, queue } = setUp(async (_, { workflow }) => {
    await workflow.first("decision", { signals: ["yes", "no"] });
    await workflow.sleep("month", MONTH);
  });
  for (const name of ["yes", "yes", "no"]) await queue.signal("a", name);
  await queue.enqueueAndWait("flow", null, { id: "a" });
  assert.deepEqual(
    kit.signals.map(({ name }) => name),
    ["yes", "no"],
  );
});

test("a workflow keeps its checkpoint and its idempotency key until it continues as new", async () => {
  const seen = [];
  const { kit } = setUp(async (isFirst, job) => {
    seen.push([job.idempotencyKey, job.checkpoint]);
    await job.saveCheckpoint("saved");
    await job.workflow.sleep("month", MONTH);
    if (isFirst) await job.workflow.continueAsNew(false);
  });
  const key = `test:${(await kit.run("flow", true)).id}`;
  assert.deepEqual(seen, [
    [key, null],
    [key, "saved"],
    [`${key}-1`, null],
    [`${key}-1`, "saved"],
  ]);
});

test("a child's follow-ups are enqueued, and it counts in its batch", async () => {
  const app = new App()
    .handle("flow", (_, { workflow }) => workflow.call("child", { type: "member", payload: null, batch: "b" }))
    .handle("member", (_, job) => job.followUp("callback", null, { afterBatch: "b" }))
    .handle("callback", (_, job) => job.finishedBatch.succeeded);
  const kit = new TestKit(app);
  await new Queue("q", kit.redis).enqueue("flow", null);
  const { type, output } = (await kit.drain()).at(-1);
  assert.deepEqual([type, output], ["callback", 1]);
});

test("a cancel ends a job that is waiting or suspended, and a clean-up adds no follow-up", async () => {
  let refusal;
  const { kit, queue } = setUp(async (_, job) => {
    job.workflow.onCancel(() => {
      try {
        job.followUp("double", 1);
      } catch (error) {
        refusal = error;
      }
    });
    await job.workflow.waitForSignal("go");
  });
  const ids = [await queue.enqueue("flow", null), await queue.enqueue("approve", null)];
  await kit.drain();
  ids.push(await queue.enqueue("double", 1));
  const runs = [];
  for (const id of ids) runs.push((await kit.cancel("q", id)).map(({ state }) => state));
  for (const id of ids) assert.equal((await queue.wait(id)).state, "cancelled");
  assert.deepEqual(runs, [["cancelled"], [], []]);
  assert.match(refusal.message, /adds no follow-ups/);
  await assert.rejects(kit.cancel("q", ids[0]), /has no job/);
});

test("only a workflow needs the binary", async () => {
  await withVariables({ ACKLINE_BINARY: "/nowhere/ackline" }, async () => {
    assert.equal((await run(() => 1)).output, 1);
    await assert.rejects(
      run((workflow) => workflow.sleep("a", 1)),
      /needs the ackline binary.*ACKLINE_BINARY/,
    );
  });
});

test("a workflow's process ends with it, or when the kit is closed", async (t) => {
  const scene = new Scene(t);
  const [wrapper, log] = [scene.path(), scene.path()];
  writeFileSync(wrapper, `#!/bin/sh\n"${process.env.ACKLINE_BINARY}" "$@"\nprintf x >>"${log}"\n`, { mode: 0o755 });
  const exits = (count) => until(() => existsSync(log) && readFileSync(log).length === count);
  const { kit, queue, drain } = setUp((_, { workflow }) => workflow.sleep("a", 1));
  await queue.enqueueMany([{ type: "flow" }, { type: "approve" }]);
  const runs = await withVariables({ ACKLINE_BINARY: wrapper }, drain);
  assert.deepEqual(runs, ["flow suspended", "flow succeeded", "approve suspended"]);
  await exits(1);
  kit.close();
  await exits(2);
});

test("a suspended workflow does not keep Node alive", { timeout: 20_000 }, async (t) => {
  const program = `
    const { App, Queue } = require("ackline");
    const { TestKit } = require("ackline/testing");
    const kit = new TestKit(new App().handle("t", (_, job) => job.workflow.waitForSignal("go")));
    new Queue("q", kit.redis).enqueue("t", null).then(() => kit.drain()).then(([run]) => console.log(run.state));`;
  const child = new Scene(t).spawn(process.execPath, ["-e", program]);
  assert.deepEqual([await child.ended, child.output], [0, "suspended\n"]);
});

test("fake timers do not stall a workflow", async (t) => {
  t.mock.timers.enable();
  assert.equal((await run((workflow) => workflow.step("a", () => 1))).output, 1);
});
