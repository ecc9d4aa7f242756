// What a step throws, as the first run and a replay see it.
const assert = require("node:assert/strict");
const { test } = require("node:test");
const { types } = require("node:util");
const ackline = require("ackline");
const { TestKit } = require("ackline/testing");

const { App, EnqueueManyError, PermanentError, RetryError, Snooze } = ackline;

async function replayed(thrown) {
  const caught = [];
  const app = new App().handle("t", async (_, { workflow }) => {
    await workflow.step("fail", () => Promise.reject(thrown)).catch((error) => caught.push(error));
    await workflow.sleep("nap", 86_400_000);
  });
  const { state, error } = await new TestKit(app).run("t", null);
  assert.deepEqual([state, error, caught.length], ["succeeded", undefined, 2]);
  assert.equal(caught[0], thrown);
  return caught[1];
}

test("built-in errors and Ackline's come back equal, and leave instanceof alone", async () => {
  for (const error of [
    new TypeError("outer", { cause: new RangeError("half \ud83d", { cause: { id: 2n ** 60n } }) }),
    new AggregateError([new SyntaxError("a"), "b"], "group"),
    Object.assign(new Error("missing"), { code: "ENOENT", errno: -2, is: "date" }),
    new PermanentError("no"),
    new RetryError("later", { retryIn: 5 }),
    new Error("outer", { cause: new Snooze(5, { throttle: true }) }),
    new EnqueueManyError(new Map([[0, "a"]]), [1], [], { cause: "lost" }),
  ]) {
    const copy = await replayed(error);
    assert.notEqual(copy, error);
    assert.deepEqual(copy, error);
    assert.deepEqual([copy.cause, copy.errors, copy.stack], [error.cause, error.errors, error.stack]);
    assert.ok(types.isNativeError(copy));
  }
  const timeout = await replayed(new DOMException("too slow", "TimeoutError"));
  assert.deepEqual([timeout instanceof DOMException, timeout.name, timeout.code], [true, "TimeoutError", 23]);
  assert.equal(Object.hasOwn(Error, Symbol.hasInstance), false);
});

test("values that are not errors come back equal", async () => {
  for (const value of [undefined, null, "text", 7, [1, undefined], { status: 404, at: new Date(5) }]) {
    assert.deepEqual(await replayed(value), value);
  }
});

test("an error takes the prototype of its own class, and of no other", async () => {
  class Payment extends RangeError {
    isFinal() {
      return this.code > 400;
    }
  }
  class Declined extends Payment {
    code = 402;
  }
  class Expired extends Payment {}
  class Stolen extends Declined {}
  const unrelated = [class Declined extends Error {}, class Payment extends Error {}];

  const copy = await replayed(new Declined("no"));
  assert.deepEqual([copy.constructor.name, copy instanceof RangeError], ["Declined", true]);
  for (const other of [Expired, Stolen, TypeError, PermanentError, ...unrelated]) assert.ok(!(copy instanceof other));
  assert.deepEqual([copy instanceof Payment, copy.isFinal(), copy.constructor.name], [true, true, "Declined"]);
  assert.deepEqual([copy instanceof Declined, Object.getPrototypeOf(copy)], [true, Declined.prototype]);
  for (const other of [new Payment(), null, 1, { ...copy }]) assert.ok(!(other instanceof Declined));
});

test("an application's class is not taken for Ackline's of the same name", async () => {
  class RetryError extends Error {}
  class Final extends PermanentError {}
  const copy = await replayed(new RetryError());
  assert.deepEqual([copy instanceof ackline.RetryError, copy instanceof RetryError], [false, true]);
  assert.ok((await replayed(new Final())) instanceof PermanentError);
});

test("an HTTP client's error keeps its flags and its status, without its sockets and a large body", async () => {
  class Socket {}
  class HttpError extends Error {
    get broken() {
      throw new Error("unreadable");
    }
  }
  HttpError.prototype.isAxiosError = true;
  const error = new HttpError("404");
  error.response = { data: "x".repeat(2 ** 21), request: new Socket(), error, ratio: Number.NaN, status: 404 };
  const copy = await replayed(error);
  assert.deepEqual([copy.isAxiosError, { ...copy }], [true, { response: { status: 404 } }]);
});

test("a failure of any size or depth can be stored", async () => {
  let deep = new Error("innermost");
  let wide = ["\0".repeat(1000)];
  for (let level = 0; level < 200; level++) {
    deep = new Error(`level ${level}`, { cause: deep });
    wide = { left: wide, right: wide };
  }
  const copy = await replayed(Object.assign(new Error("\0".repeat(2 ** 21), { cause: deep }), { wide, code: 7 }));
  assert.deepEqual([copy.message.length, copy.cause.cause.message, copy.code], [16_384, "level 198", 7]);
});
