const assert = require("node:assert/strict");
const { AsyncLocalStorage } = require("node:async_hooks");
const { test } = require("node:test");
const { setImmediate: nextTurn } = require("node:timers/promises");
const { App, Queue, Snooze } = require("ackline");
const { TestKit } = require("ackline/testing");

const runWith = (middleware, handler) => new TestKit(new App().use(middleware).handle("t", handler)).run("t", null);

test("middleware runs around the handler, the first outermost", async () => {
  const [calls, tenant] = [[], new AsyncLocalStorage()];
  const app = new App()
    .use(async (payload, job, next) => calls.push(`outer ${payload}`, await tenant.run(job.key, next)))
    .use((_, __, next) => calls.push("inner") && next())
    .handle("t", () => tenant.getStore());
  assert.equal((await new TestKit(app).run("t", 1, { key: "acme" })).output, "acme");
  assert.deepEqual(calls, ["inner", "outer 1", "acme"]);
});

test("no slip in a middleware makes a job succeed with a wrong result", async () => {
  const late = () => nextTurn("right");
  assert.equal((await runWith((_, __, next) => void next(), late)).output, "right");
  assert.equal((await runWith((_, __, next) => next().then(() => "wrong"), late)).output, "right");
  const swallowed = await runWith(
    (_, __, next) => next().catch(() => {}),
    () => Promise.reject(new Error("no")),
  );
  assert.deepEqual([swallowed.state, swallowed.error], ["retrying", "no"]);
  assert.match((await runWith(() => {}, late)).error, /without calling next/);
  assert.match((await runWith((_, __, next) => [next(), next()], late)).error, /twice/);
});

test("a middleware can end the run another way", async () => {
  const snoozing = (_, __, next) => next().catch(() => Promise.reject(new Snooze(5)));
  assert.equal((await runWith(snoozing, () => Promise.reject(new Error("busy")))).state, "snoozed");
});

test("a queue's defaults and middleware apply to each job", async () => {
  const kit = new TestKit();
  const defaults = { maxAttempts: 3, backoff: 500, dedupTtl: 0, meta: { app: "shop" } };
  const queue = new Queue("q", kit.redis, { defaults }).use((job) => ({ ...job, key: job.payload.tenant }));
  await queue.enqueue("t", { tenant: "a" }, { maxAttempts: undefined, meta: { more: "x" } });
  await queue.enqueueMany([{ type: "t", payload: {}, id: "i", maxAttempts: 1, timeout: Infinity, atMostOnce: true }]);
  const [first, second] = kit.enqueued;
  assert.deepEqual(first.fields, { max_attempts: "3", "ackline.backoff": "500ms", key: "a" });
  assert.deepEqual(first.meta, { app: "shop", more: "x" });
  const own = { max_attempts: "1", timeout: "none", "ackline.at_most_once": "true", "ackline.dedup_ttl": "0ms" };
  assert.deepEqual(second.fields, { ...own, "ackline.backoff": "500ms" });

  assert.throws(() => new Queue("q", kit.redis, { defaults: { id: "same" } }), /cannot be a default/);
  assert.throws(() => new Queue("q", kit.redis, { defaults: { attempts: 3 } }), /Unknown option "attempts"/);
  await assert.rejects(queue.use(async (job) => job).enqueue("t", {}), /must return the job/);
});

test("the kit knows the catch-all, a job without a timeout, and the parts of an error", async () => {
  const app = new App()
    .handle("named", () => Promise.reject(new RangeError("too far")), { maxAttempts: 1, atMostOnce: true })
    .handle("*", (_, job) => [job.deadline.getFullYear() > 2100, job.enqueuedAt <= new Date()], { timeout: Infinity });
  const kit = new TestKit(app);
  assert.deepEqual((await kit.run("other", null)).output, [true, true]);
  const outcome = await new Queue("q", kit.redis).enqueueAndWait("named", null);
  assert.deepEqual([outcome.errorClass, outcome.errorMessage], ["RangeError", "too far"]);
  assert.match(outcome.errorTrace, /middleware\.test\.js/);
});
