// Each case runs under a real worker and in the kit, which have to agree.
const assert = require("node:assert/strict");
const { readFileSync, writeFileSync } = require("node:fs");
const { test } = require("node:test");
const { App, Queue } = require("ackline");
const { TestKit } = require("ackline/testing");
const { app } = require("./programs/workflows.js");
const { Scene, until } = require("./support.js");

const PROGRAM = require.resolve("./programs/workflows.js");
const UPLOADS = ["uploaded invoice of ada", "uploaded invoice of bob"];

async function withWorker(scene) {
  const { url, client } = await scene.redis();
  // Every replay is then in a process that has not seen the first run.
  scene.worker(url, PROGRAM, "--pool-max-jobs", "1", "--concurrency", "2");
  async function job(command, id) {
    const cli = scene.spawn(process.env.ACKLINE_BINARY, ["job", command, "q", id, "--redis", url]);
    await cli.ended;
    return cli.output;
  }
  return {
    redis: client,
    job,
    suspended: (id) => until(async () => /suspended/.test(await job("show", id))),
    cancel: (id) => job("cancel", id),
  };
}

function withKit(_scene, options) {
  const kit = new TestKit(app, options);
  return {
    redis: kit.redis,
    suspended: async () => assert.equal((await kit.drain()).at(-1).state, "suspended"),
    cancel: (id) => kit.cancel("q", id),
  };
}

function workflows(scene, { redis, suspended, cancel }) {
  const queue = new Queue("q", redis);
  async function start(type, payload) {
    const file = scene.path();
    writeFileSync(file, "");
    const id = await queue.enqueue(type, { ...payload, file }, { maxAttempts: 2 });
    const notes = () => readFileSync(file, "utf8").split("\n").slice(0, -1);
    return {
      notes,
      signal: (...args) => queue.signal(id, ...args),
      suspended: () => suspended(id),
      cancel: () => cancel(id),
      end: async () => ({ ...(await queue.wait(id, { timeout: 20_000 })), notes: notes() }),
      id,
    };
  }
  return { start, run: async (type, payload) => (await start(type, payload)).end() };
}

const CASES = {
  async "branches that share step names keep their own results"({ run }) {
    const { output, notes } = await run("invoices");
    assert.deepEqual([output, notes], [UPLOADS, ["invoice of bob", "invoice of ada"]]);
  },

  async "branches that await queries and then share a name make the job dead"({ run }) {
    for (const join of ["all", "allSettled", "in turn"]) {
      const { state, error } = await run("queries in branches", { join, names: "shared" });
      assert.equal(state, "dead");
      assert.match(error, /"render" is used by parallel branches/);
    }
  },

  async "so do the branches of a race"({ run }) {
    const { state, error } = await run("queries in a race");
    assert.equal(state, "dead");
    assert.match(error, /"render" is used by parallel branches/);
  },

  async "with names of their own, such branches keep their results whichever query is faster"({ run }) {
    const { output, error } = await run("queries in branches", { join: "all", names: "own" });
    assert.deepEqual([error, output], [null, ["ada", "bob"]]);
  },

  async "the main line may await queries and checkpoints between steps of one name"({ run }) {
    const { output, error } = await run("queries in a loop");
    assert.deepEqual([error, output], [null, [1, 11, 21, 2, 12, 22, 3, 13, 23]]);
  },

  async "a failure that was caught is replayed with its class"({ run }) {
    const { output, notes, attempts } = await run("refund");
    assert.deepEqual([output, notes, attempts], [[true, true, "declined"], ["ship", "refund"], 1]);
  },

  async "a loop of five tries makes five calls"({ run }) {
    const { state, notes } = await run("five tries");
    assert.deepEqual([state, notes.length], ["succeeded", 5]);
  },

  async "a step's own retries use none of the job's attempts"({ run }) {
    for (const [error, failures, expected] of [
      ["plain", 2, ["succeeded", 1, 3]],
      ["soon", 2, ["succeeded", 1, 3]],
      ["permanent", 2, ["dead", 1, 1]],
    ]) {
      const { state, attempts, notes } = await run("own retries", { error, failures });
      assert.deepEqual([state, attempts, notes.length], expected);
    }
  },

  async "a snooze inside a step snoozes the job, and is not replayed"({ run }) {
    for (const options of [{}, { maxAttempts: 3 }]) {
      const { state, attempts, notes } = await run("snooze in a step", { options });
      assert.deepEqual([state, attempts, notes], ["succeeded", 1, ["busy", "busy", "audit"]]);
    }
  },

  async "a step that disables the key ends the run, and without a key the job is dead"({ run }) {
    const { state, error, notes } = await run("disabled in a step");
    assert.deepEqual([state, notes], ["dead", []]);
    assert.match(error, /gone/);
  },

  async "the loser of a race does not suspend code that awaits a query"({ run }) {
    const { state, notes } = await run("query after a race");
    assert.deepEqual([state, notes], ["succeeded", ["remind"]]);
  },

  async "a wait does not suspend a branch that awaits a query"({ start }) {
    for (const type of ["query beside a wait", "late first use"]) {
      const flow = await start(type);
      await flow.suspended();
      assert.deepEqual(flow.notes(), ["ask"]);
      await flow.signal("approved");
      const { state, notes } = await flow.end();
      assert.deepEqual([state, notes], ["succeeded", ["ask"]]);
    }
  },

  async "a replay waits for a branch whose query takes seconds"({ run }) {
    const { error, notes } = await run("slow query in a replay");
    assert.deepEqual([error, notes.filter((note) => note !== "run").sort()], [null, ["quick", "slow"]]);
  },

  async "a passing error in the run after a cancel is retried, and the clean-up follows"({ start }) {
    const flow = await start("blip after a cancel");
    await flow.suspended();
    await flow.cancel();
    const { state, notes } = await flow.end();
    assert.deepEqual([state, notes], ["cancelled", ["run", "charge", "run", "run", "refund"]]);
  },

  async "the winner of a race stays the winner"({ start }) {
    const flow = await start("race");
    await flow.signal("reject");
    await flow.suspended();
    await until(() => flow.notes().length > 0);
    await flow.signal("approve");
    await flow.signal("finish");
    const { output, notes } = await flow.end();
    assert.deepEqual([output, notes], ["reject", ["reject"]]);
  },

  async "first gives the name and the value of a signal, a sleep or a child"({ start, run }) {
    const flow = await start("first", { of: { signals: ["yes", "no"] }, later: "yes" });
    await flow.signal("no", 1);
    await flow.suspended();
    await flow.signal("yes", 2);
    assert.deepEqual((await flow.end()).output, [{ name: "no", value: 1 }, { payload: 2 }]);

    const timedOut = await run("first", { of: { signals: ["yes"], sleeps: { late: 1 } } });
    assert.deepEqual(timedOut.output[0], { name: "late", value: null });
    const race = (type) => run("first", { of: { sleeps: { late: 60_000 }, jobs: { quote: { type, payload: 7 } } } });
    assert.deepEqual((await race("echo")).output[0], { name: "quote", value: 7 });
    assert.match((await race("bad")).error, /The call "decision" failed/);
  },

  async "what a step has left in memory is gone after a wait"({ start }) {
    const flow = await start("transaction");
    await flow.suspended();
    await flow.signal("go");
    assert.deepEqual((await flow.end()).notes, ["committed 0"]);
  },

  async "a list of children that changes makes the job dead"({ run }) {
    const { state, error } = await run("changing list");
    assert.equal(state, "dead");
    assert.match(error, /invoices/);
  },

  async "patched is false only where the workflow has been before"({ start }) {
    const flow = await start("patched");
    await flow.suspended();
    await flow.signal("go");
    const { output, notes } = await flow.end();
    assert.deepEqual([output, notes.filter((note) => note !== "run")], [[false, true], ["old"]]);
  },

  async "continueAsNew starts afresh under the same id, unless that would lose a follow-up"({ run }) {
    const { id, output, notes } = await run("countdown", { left: 2 });
    assert.deepEqual([output, notes], [id, ["tick 2", "tick 1", "tick 0"]]);
    const { state, error } = await run("countdown", { left: 2, followUp: true });
    assert.equal(state, "dead");
    assert.match(error, /would lose the follow-ups/);
  },

  async "clean-up runs last first, in its own context, through waits and a retry"({ start }) {
    const flow = await start("trip");
    await flow.suspended();
    await flow.cancel();
    const { state, notes } = await flow.end();
    const effects = notes.filter((note) => note !== "tried");
    assert.deepEqual([state, effects], ["cancelled", ["book flight", "book hotel", "cancel hotel", "cancel flight"]]);
  },

  async "a branch of the handler starts no step during the clean-up"({ start }) {
    const flow = await start("stray branch");
    await flow.suspended();
    await flow.cancel();
    const { state, notes } = await flow.end();
    assert.deepEqual([state, notes], ["cancelled", ["clean up"]]);
  },
};

for (const [where, setUp] of Object.entries({ "under a real worker": withWorker, "in the kit": withKit })) {
  test(where, { timeout: 180_000 }, async (t) => {
    const scene = new Scene(t);
    const driver = workflows(scene, await setUp(scene));
    for (const [name, check] of Object.entries(CASES)) await t.test(name, () => check(driver));
  });
}

test("the worker logs a branch that its suspended run has left behind", { timeout: 60_000 }, async (t) => {
  const scene = new Scene(t);
  const { url, client } = await scene.redis();
  const worker = scene.worker(url, PROGRAM);
  const flow = await workflows(scene, { redis: client }).start("unseen branch");
  await until(() => worker.output.includes("after its run was suspended"));
  assert.match(worker.output, new RegExp(`error.*job ${flow.id} .*the step .{1,2}lost`, "i"));
  assert.deepEqual(flow.notes(), []);
});

test("a crash in the kit repeats only a step that was not stored", async (t) => {
  const scene = new Scene(t);
  const effects = new Set();
  for (let crashAt = 1; crashAt <= 16; crashAt++) {
    const { output, notes } = await workflows(scene, withKit(scene, { crashAt })).run("countdown", { left: 1 });
    assert.ok(output);
    effects.add(notes.join());
  }
  assert.deepEqual([...effects].sort(), ["tick 1,tick 0", "tick 1,tick 0,tick 0", "tick 1,tick 1,tick 0"]);
});

test("the kit replays an exported journal against new code", { timeout: 60_000 }, async (t) => {
  const scene = new Scene(t);
  const worker = await withWorker(scene);
  const flow = await workflows(scene, worker).start("trip");
  await flow.suspended();
  const path = scene.path();
  writeFileSync(path, await worker.job("export", flow.id));

  await new TestKit(app).replay(path);
  assert.deepEqual(flow.notes(), ["book flight", "book hotel"]);
  const changed = new App().handle("trip", (_, { workflow }) => workflow.call("book flight", { type: "trip" }));
  await assert.rejects(new TestKit(changed).replay(path), /book flight/);
  await assert.rejects(new TestKit(app).replay(scene.path()), /No such file/);
});
