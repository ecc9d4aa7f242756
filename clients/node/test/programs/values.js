// The handlers of values.test.js. Each makes the test's value again from its seed, and says whether that is what came.
const { inspect, isDeepStrictEqual } = require("node:util");
const { App, Snooze } = require("ackline");
const { generate } = require("../generate.js");

const check = (arrived, seed) => isDeepStrictEqual(arrived, generate(Number(seed)).expected) || inspect(arrived);
const show = (value) => inspect(value, { depth: null, breakLength: Number.POSITIVE_INFINITY, compact: true });

new App()
  .handle("argument", (payload, { meta }) => check(payload, meta.seed))
  .handle("output", (seed) => generate(seed).value)
  .handle("signal", async (seed, { workflow }) => check((await workflow.waitForSignal("go")).payload, seed))
  .handle("step", async (seed, { workflow }) => {
    const result = check(await workflow.step("value", () => generate(seed).value), seed);
    const first = await workflow.step("first", () => result);
    await workflow.waitForSignal("never", { timeout: 1 });
    return first === true ? result : first;
  })
  .handle("checkpoint", async (seed, job) => {
    if (job.checkpoint) return check(job.checkpoint[0], seed);
    await job.saveCheckpoint([generate(seed).value]);
    throw new Snooze(0);
  })
  .handle("child", (seed, { workflow }) =>
    workflow.call("child", { type: "argument", payload: generate(seed).value, meta: { seed: String(seed) } }),
  )
  .handle("followUp", (seed, job) => {
    job.followUp("argument", generate(seed).value, { id: `follow-up-${seed}`, meta: { seed: String(seed) } });
    return true;
  })
  .handle("show", show)
  .handle("showSignal", async (_, { workflow }) => show((await workflow.waitForSignal("go")).payload))
  .handle("echo", (payload) => payload)
  .handle("bytes", (payload) => payload, { raw: true })
  .handle("relay", (text, { workflow }) =>
    workflow.call("child", { type: "bytes", payload: Buffer.from(text), raw: true }),
  )
  .run();
