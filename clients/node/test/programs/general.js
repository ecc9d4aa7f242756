// The pool handler of the tests that use real processes.
const { once } = require("node:events");
const { setTimeout: pause } = require("node:timers/promises");
const { inspect } = require("node:util");
const { App, Snooze } = require("ackline");

// It stands for an application's open connections, which must not keep the process alive.
setInterval(() => {}, 1000);

const meeting = [];
let stepsRun = 0;

const DECLARED = {
  timeout: 1000,
  killAfter: 0,
  maxAttempts: 2,
  backoff: 3,
  maxBackoff: 4,
  maxSnooze: 5,
  maxCrashes: 6,
  resultTtl: 70_000,
  expiresIn: 80_000,
  raw: true,
};

const WRAPPED = {
  mixed() {
    const inner = Object.assign(new RangeError("first", { cause: "a string" }), { token: "hunter2" });
    const plain = { message: "an object", token: "hunter2" };
    const renamed = Object.assign(new Error("stale", { cause: plain }), { message: "second" });
    const group = new AggregateError([inner, renamed, new Error("same"), new Error("same")], "group");
    group.cause = new Error("outer", { cause: group });
    return group.cause;
  },
  long() {
    let error = new Error("level 0");
    for (let level = 1; level < 300; level++) error = new Error(`level ${level}`, { cause: error });
    return error;
  },
  wordy: () => new Error("outer", { cause: new Error("€".repeat(50_000), { cause: new Error("inner") }) }),
};

new App({ slots: 8, onExit: async () => console.log("closed down") })
  .handle("echo", (payload) => payload)
  .handle("large", (length) => "x".repeat(length))
  .handle("surrogate", () => {
    throw new Error("half \ud83d");
  })
  .handle("unstorable", (_, job) => {
    job.followUp("echo", "still added", { id: "after-unstorable" });
    return { total: Number.NaN };
  })
  .handle("wrapped", (kind) => Promise.reject(WRAPPED[kind]()))
  .handle("declared", (_, job) => job.maxAttempts, DECLARED)
  .handle("stored", async (_, job) => {
    const stored = [job.checkpoint, await job.workflow.step("step", () => {})];
    return stored.map((value) => inspect(value, { depth: null, breakLength: Number.POSITIVE_INFINITY, compact: true }));
  })
  .handle("meet", (count) => {
    const met = new Promise((resolve) => meeting.push(resolve));
    if (meeting.length === count) for (const resolve of meeting.splice(0)) resolve(process.pid);
    return met;
  })
  .handle("resume", async (_, job) => {
    if (job.checkpoint) return job.checkpoint;
    await job.saveCheckpoint({ row: 2n ** 60n });
    throw new Snooze(1);
  })
  .handle("chain", (_, job) => job.followUp("echo", "next", { id: "child" }))
  .handle("stop", async (_, job) => {
    job.progress("waiting");
    await once(job.signal, "abort");
    return job.signal.reason.reason;
  })
  .handle("together", (_, { workflow }) =>
    Promise.all([
      workflow.sleep("nap", 1),
      workflow.step("count", () => ++stepsRun),
      workflow.call("child", { type: "echo", payload: 2n ** 60n }),
      workflow.waitForSignal("go"),
    ]),
  )
  .handle("late", async (_, { workflow }) => {
    Object.assign(Error, { stackTraceLimit: 7, prepareStackTrace: () => "own format" });
    const late = (name) => pause(1).then(() => workflow.sleep(name, 1));
    const prompt = Promise.resolve().then(() => workflow.sleep("prompt", 1));
    await Promise.all([prompt, late("all"), Promise.allSettled([null, late("nested")]), Promise.any([late("any")])]);
    await new Promise((resolve) => setTimeout(() => resolve(workflow.sleep("detached", 1)), 1));
    await late("main");
    return [Error.stackTraceLimit, new Error().stack];
  })
  .handle("saving", (_, job) =>
    Promise.all([job.workflow.sleep("before", 1), job.saveCheckpoint(1).then(() => job.workflow.sleep("after", 1))]),
  )
  .handle("parent", (child, { workflow }) => workflow.call("child", child))
  .run();
