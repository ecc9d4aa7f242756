const { once } = require("node:events");
const { appendFileSync, writeFileSync } = require("node:fs");
const { App, ChildFailedError, DisableKeyError, PermanentError, RetryError, Snooze } = require("ackline");
const { runScript } = require("./script.js");

const app = new App();

app.handle("echo", (payload) => payload);

const describe = (_, job) => ({
  id: job.id,
  type: job.type,
  queue: job.queue,
  attempt: job.attempt,
  max_attempts: job.maxAttempts,
  key: job.key,
  idempotency_key: job.idempotencyKey,
  meta: job.meta,
  batch: job.batch,
  finished_batch: job.finishedBatch,
  traceparent: job.traceparent,
  seconds_left: (job.deadline - Date.now()) / 1000,
  pid: process.pid,
});

app.handle("describe", describe);

app.handle("declared", describe, { maxAttempts: 2, timeout: 3_600_000 });

app.handle("large", ({ bytes }) => ["x".repeat(bytes)]);

app.handle("bytes", (payload) => payload.byteLength);

app.handle("fail", ({ message }) => {
  throw new Error(message);
});

app.handle("wrapped", () => {
  throw new Error("outer", { cause: new Error("middle", { cause: new Error("inner") }) });
});

app.handle("give_up", ({ message }) => {
  throw new PermanentError(message);
});

app.handle("disable", ({ message }) => {
  throw new DisableKeyError(message);
});

app.handle("retry_in", ({ seconds }, job) => {
  if (job.attempt === 1) throw new RetryError("Not yet", { retryIn: seconds * 1000 });
  return job.attempt;
});

app.handle("snooze", async ({ seconds }, job) => {
  if (job.checkpoint !== null) return job.checkpoint;
  await job.saveCheckpoint({ step: 1 });
  throw new Snooze(seconds * 1000);
});

app.handle("wait", async ({ file }, job) => {
  job.progress({ waiting: true });
  await once(job.signal, "abort");
  writeFileSync(file, job.signal.reason.reason);
  job.signal.throwIfAborted();
});

app.handle("checkpoint_then_hang", async (_, job) => {
  if (job.checkpoint !== null) return job.checkpoint;
  await job.saveCheckpoint({ step: 1 });
  if (!job.signal.aborted) await once(job.signal, "abort");
  job.signal.throwIfAborted();
});

app.handle("log", ({ message }, job) => {
  job.log(`logged ${message}`, "warn");
  console.log(`printed ${message}`);
});

app.handle("follow_up", ({ queue, payload, id, priority, tags, fail }, job) => {
  job.followUp("echo", payload, { queue, id, priority, tags });
  if (fail) throw new Error("Failed after adding a follow-up");
});

app.handle("block", ({ file, seconds }) => {
  appendFileSync(file, `${process.pid}\n`);
  const end = performance.now() + seconds * 1000;
  while (performance.now() < end);
  return true;
});

app.handle("crash", () => process.kill(process.pid, "SIGKILL"));

app.handle("unencodable", () => () => {});

app.handle("steps", async ({ names, file, fail }, { workflow, attempt }) => {
  const results = [];
  for (const name of names) {
    const result = await workflow.step(name, () => {
      appendFileSync(file, `${name}\n`);
      return { name, attempt };
    });
    results.push(result);
  }
  if (fail && attempt === 1) throw new RetryError("Failed after the steps", { retryIn: 0 });
  return results;
});

app.handle("nap", async ({ file, seconds }, { workflow, attempt }) => {
  await workflow.step("before", () => appendFileSync(file, "before\n"));
  try {
    await workflow.sleep("nap", seconds * 1000);
  } catch {
    await workflow.step("caught", () => appendFileSync(file, "caught\n"));
  }
  return attempt;
});

app.handle("call", async ({ type, payload, queue, priority, tags, catch: catches }, { workflow }) => {
  try {
    return { output: await workflow.call("child", { type, payload, queue, priority, tags }) };
  } catch (thrown) {
    if (!(catches && thrown instanceof ChildFailedError)) throw thrown;
    const [{ state, error }] = thrown.outcomes;
    return { failed: state, error };
  }
});

app.handle("call_all", async ({ jobs }, { workflow }) => {
  try {
    return await workflow.callAll("children", jobs);
  } catch (thrown) {
    if (!(thrown instanceof ChildFailedError)) throw thrown;
    return { states: thrown.outcomes.map(({ state }) => state) };
  }
});

app.handle("signals", async ({ times, seconds }, { workflow }) => {
  const timeout = typeof seconds === "number" ? seconds * 1000 : undefined;
  const received = [];
  while (received.length < times) received.push((await workflow.waitForSignal("go", { timeout })) ?? "timeout");
  return received;
});

app.handle("nested", (_, { workflow }) => workflow.step("outer", () => workflow.sleep("inner", 1000)));

app.handle("script", runScript);

app.handle("plain_script", runScript);

module.exports = { app };
