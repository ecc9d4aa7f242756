const assert = require("node:assert/strict");
const { test } = require("node:test");
const { App, Queue } = require("ackline");
const { TestKit } = require("ackline/testing");

function setUp(app = new App()) {
  const kit = new TestKit(app.handle("echo", (payload) => payload));
  const outputs = async () => (await kit.drain()).map(({ output }) => output);
  return { kit, queue: new Queue("q", kit.redis), outputs };
}

const echo = (payload, options) => ({ type: "echo", payload, ...options });
const priorityOf = ({ fields }) => fields["ackline.priority"];

test("a priority becomes a field, unless it is 0", async () => {
  const { kit, queue } = setUp();
  await queue.enqueueMany([100, -100, 0, -0, undefined].map((priority) => echo(null, { priority })));
  assert.deepEqual(kit.enqueued.map(priorityOf), ["100", "-100", undefined, undefined, undefined]);
});

test("a bad priority is refused", async () => {
  const { kit, queue } = setUp();
  for (const [priority, shown] of [
    [101, "101"],
    [-101, "-101"],
    [1.5, "1.5"],
    ["5", '"5"'],
    [Number.NaN, "NaN"],
    [null, "null"],
  ]) {
    const message = `priority must be a whole number from -100 to 100, not ${shown}`;
    await assert.rejects(queue.enqueue("echo", null, { priority }), { name: "RangeError", message });
  }
  assert.deepEqual(kit.enqueued, []);
});

test("the kit runs higher priorities first, and equal ones in order", async () => {
  const { queue, outputs } = setUp();
  await queue.enqueueMany([
    echo("low", { priority: -1 }),
    echo("plain"),
    echo("first", { priority: 5 }),
    echo("second", { priority: 5 }),
  ]);
  assert.deepEqual(await outputs(), ["first", "second", "plain", "low"]);
});

test("the kit keeps a key's order", async () => {
  const { queue, outputs } = setUp();
  await queue.enqueueMany([
    echo("a1", { key: "a" }),
    echo("a2", { key: "a", priority: 9 }),
    echo("none"),
    echo("b", { key: "b", priority: 5 }),
  ]);
  assert.deepEqual(await outputs(), ["b", "a1", "a2", "none"]);
});

test("an urgent callback waits for its batch", async () => {
  const { queue, outputs } = setUp();
  await queue.enqueueMany([echo("member", { batch: "b" }), echo("callback", { afterBatch: "b", priority: 9 })]);
  assert.deepEqual(await outputs(), ["member", "callback"]);
});

test("a follow-up has only its own priority", async () => {
  const { kit, queue } = setUp(
    new App().handle("urgent", (_, job) => {
      job.followUp("echo", "plain");
      job.followUp("echo", "raised", { priority: 3 });
    }),
  );
  await queue.enqueue("urgent", null, { priority: 7 });
  const [first, ...rest] = await kit.drain();
  assert.deepEqual(first.followUps.map(priorityOf), [undefined, "3"]);
  assert.deepEqual(
    rest.map(({ output }) => output),
    ["raised", "plain"],
  );
});
