// Neither SDK is in Debian, so these tests use small stand-ins for the parts that the library calls.

const assert = require("node:assert/strict");
const { AsyncLocalStorage } = require("node:async_hooks");
const { test } = require("node:test");
const { App, Queue, RetryError, Snooze, useSentry } = require("ackline");
const { Scene, until } = require("./support.js");

const SPAN = Symbol.for("OpenTelemetry Context Key SPAN");
const [TRACE, PARENT] = ["a".repeat(32), "b".repeat(16)];

function registerOtel() {
  const toContext = (span) => ({
    getValue: (key) => (key === SPAN ? span : undefined),
    setValue: (_, value) => toContext(value),
    deleteValue: () => toContext(),
  });
  const [storage, ended] = [new AsyncLocalStorage(), []];
  function startSpan(name, { kind, attributes }, context) {
    const parent = context.getValue(SPAN)?.spanContext();
    const span = { name, kind, attributes, parent };
    return {
      spanContext: () => ({ traceId: parent?.traceId ?? "c".repeat(32), spanId: "d".repeat(16), traceFlags: 1 }),
      recordException: ({ message }) => Object.assign(span, { exception: message }),
      setStatus: ({ code }) => Object.assign(span, { code }),
      end: () => ended.push(span),
    };
  }
  globalThis[Symbol.for("opentelemetry.js.api.1")] = {
    context: { active: () => storage.getStore() ?? toContext(), with: (context, work) => storage.run(context, work) },
    trace: { getTracer: () => ({ startSpan }) },
  };
  const producer = { traceId: TRACE, spanId: PARENT, traceFlags: 1, traceState: { serialize: () => "shop=1" } };
  return { ended, inSpan: (work) => storage.run(toContext({ spanContext: () => producer }), work) };
}

function registerSentry() {
  const [storage, captured] = [new AsyncLocalStorage(), []];
  const newScope = () => ({
    clearBreadcrumbs() {},
    setContext(name, value) {
      this[name] = value;
    },
  });
  const sdk = {
    getClient: () => ({}),
    getTraceData: () => ({ "sentry-trace": `${TRACE}-${PARENT}-1`, baggage: "sentry-release=7" }),
    withIsolationScope: (work) => storage.run(newScope(), () => work(storage.getStore())),
    continueTrace: (headers, work) => Object.assign(storage.getStore(), headers) && work(),
    startSpanManual: (_, work) => work({ setStatus() {}, end() {} }),
    captureException: ({ message }) => captured.push({ message, ...storage.getStore() }),
  };
  useSentry(sdk);
  return { sdk, captured };
}

test("telemetry", { timeout: 60_000 }, async (t) => {
  const scene = new Scene(t);
  const { url: redis, client } = await scene.redis();
  const queue = new Queue("q", client);
  let snoozes = 0;
  const app = new App()
    .handle("fail", (message) => Promise.reject(new Error(message)), { maxAttempts: 1 })
    .handle("planned", (_, job) => {
      if (snoozes++ === 0) throw new Snooze(1);
      if (job.attempt === 1) throw new RetryError("later", { retryIn: 1 });
    })
    .handle("sleep", (_, job) => job.workflow.sleep("rest", 5));
  await scene.start(app, { queues: ["q"], redis });

  await t.test("OpenTelemetry gets a span for each run, in the producer's trace", async () => {
    const { ended, inSpan } = registerOtel();
    const { id } = await inSpan(() => queue.enqueueAndWait("fail", "boom"));
    const [{ name, kind, attributes, parent, exception, code }] = ended.splice(0);
    assert.deepEqual([name, kind, attributes["messaging.message.id"], exception, code], ["fail", 4, id, "boom", 2]);
    assert.deepEqual([parent.traceId, parent.spanId, parent.traceState.get("shop")], [TRACE, PARENT, "1"]);

    await queue.enqueueAndWait("planned", null);
    await queue.enqueueAndWait("sleep", null);
    await until(() => ended.length >= 4);
    assert.deepEqual(
      ended.filter((span) => span.code || span.parent),
      [],
    );
  });

  await t.test("Sentry hears of each failure in that job's own scope, and of no planned one", async () => {
    const { captured } = registerSentry();
    snoozes = 0;
    await queue.enqueueAndWait("planned", null);
    await Promise.all(["one", "two"].map((id) => queue.enqueueAndWait("fail", id, { id })));
    assert.deepEqual(
      captured.map(({ message, job, sentryTrace, baggage }) => [message, job.id, sentryTrace, baggage]).sort(),
      ["one", "two"].map((id) => [id, id, `${TRACE}-${PARENT}-1`, "sentry-release=7"]),
    );
  });

  await t.test("an SDK that throws costs no job", async (t) => {
    const warn = t.mock.method(process, "emitWarning", () => {});
    const { sdk } = registerSentry();
    sdk.getTraceData = sdk.continueTrace = () => assert.fail("a broken SDK");
    assert.equal((await queue.enqueueAndWait("planned", null)).state, "succeeded");
    assert.match(warn.mock.calls[0].arguments[0], /a broken SDK/);
  });
});
