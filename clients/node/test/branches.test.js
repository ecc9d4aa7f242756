// What a run tells the worker about its branches, and what the watching of them must not change.
const assert = require("node:assert/strict");
const { once } = require("node:events");
const { createServer } = require("node:net");
const { createInterface } = require("node:readline");
const { test } = require("node:test");
const { setTimeout: pause } = require("node:timers/promises");
const { App } = require("ackline");
const { TestKit } = require("ackline/testing");
const { BUSY, IDLE } = require("./programs/branches.js");
const { Scene, until } = require("./support.js");

const run = (handler) => new TestKit(new App().handle("t", (_, job) => handler(job.workflow))).run("t", null);

test("a run is busy only while some of its code awaits something else", { timeout: 60_000 }, async (t) => {
  const scene = new Scene(t);
  const path = scene.path();
  const server = createServer().listen(path);
  t.after(() => server.close());
  scene.spawn(process.execPath, [require.resolve("./programs/branches.js")], { ACKLINE_SOCKET: path });
  const [socket] = await once(server, "connection");
  const send = (message) => socket.write(`${JSON.stringify(message)}\n`);

  // This worker answers every request but a wait for a signal.
  const runs = Object.keys({ ...BUSY, ...IDLE }).map((type) => ({ type, replies: 0 }));
  createInterface(socket).on("line", (line) => {
    const { op, run, request, seen, busy = false } = JSON.parse(line);
    if (op === "idle") Object.assign(runs[run], { seen, busy });
    else if (op === "wait_for_signal") Object.assign(runs[run], { isWaiting: true, seen: undefined });
    else if (request) {
      runs[run].replies++;
      send({ op: "reply", run, request, status: op === "step" ? "run" : "ready", step: "token", value: null });
    }
  });
  for (const [run, { type }] of runs.entries()) send({ op: "run", run, type });

  await until(() => runs.every(({ isWaiting, seen, replies }) => isWaiting && seen === replies));
  await pause(500);
  const busy = runs.filter(({ busy }) => busy).map(({ type }) => type);
  assert.deepEqual(busy, Object.keys(BUSY));
});

test("the combinators give a workflow what they give other code", async () => {
  function* rejections() {
    yield Promise.reject(1);
    yield Promise.reject(2);
  }
  function* broken() {
    yield 1;
    throw new RangeError();
  }
  class Own extends Promise {}
  async function describe() {
    const outcomes = [Own.all([]) instanceof Own, Promise.race.name, Promise.race.length];
    for (const kind of ["all", "allSettled", "any", "race"]) {
      for (const values of [new Set([1, 2]), [Promise.resolve(1), 2], rejections(), broken(), 7]) {
        outcomes.push(await Promise[kind](values).catch((error) => ["rejected", error.errors ?? error.name ?? error]));
      }
    }
    return outcomes;
  }
  const expected = await describe();
  assert.deepEqual((await run(describe)).output, expected);
  assert.deepEqual(await describe(), expected);
});

test("an operation that has settled wins a race against a plain value", async () => {
  const { output } = await run(async (workflow) => {
    const step = workflow.step("a", () => "done");
    const before = await Promise.race([step, "pending"]);
    await step;
    return [before, await Promise.race([step, "pending"]), step.constructor === Promise];
  });
  assert.deepEqual(output, ["pending", "done", true]);
});
