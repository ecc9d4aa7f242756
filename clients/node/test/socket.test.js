// The test plays the worker here, to send what a real one sends rarely or not yet.
const assert = require("node:assert/strict");
const { once } = require("node:events");
const { createServer } = require("node:net");
const { createInterface } = require("node:readline");
const { test } = require("node:test");
const stored = require("./fixtures/stored-by-0.1.1.json");
const { Scene } = require("./support.js");

const program = require.resolve("./programs/general.js");
const timeout = 30_000;

async function start(t) {
  const scene = new Scene(t);
  const path = scene.path();
  const server = createServer().listen(path);
  t.after(() => server.close());
  const child = scene.spawn(process.execPath, [program], { ACKLINE_SOCKET: path });
  const [socket] = await once(server, "connection");
  const lines = createInterface(socket)[Symbol.asyncIterator]();
  const receive = async () => JSON.parse((await lines.next()).value);
  const send = (message) => socket.write(`${JSON.stringify(message)}\n`);
  return { child, socket, send, receive, hello: await receive() };
}

test("unknown ops, and messages about ended runs, are ignored", { timeout }, async (t) => {
  const { hello, send, receive, socket, child } = await start(t);
  assert.deepEqual([hello.op, hello.protocol, hello.slots, hello.types[0]], ["hello", 1, 8, "echo"]);
  send({ op: "novel" });
  send({ op: "cancel", run: 1, reason: "lost" });
  send({ op: "run", run: 2, type: "echo", payload: 5, novel: true });
  assert.deepEqual(await receive(), { op: "done", run: 2, output: 5 });
  socket.end();
  assert.equal(await child.ended, 0);
});

test("the hello has what each handler declares", { timeout }, async (t) => {
  const { hello } = await start(t);
  assert.deepEqual([hello.raw, hello.options.echo], [["declared"], {}]);
  assert.deepEqual(hello.options.declared, {
    timeout: "1000ms",
    kill_after: "0ms",
    max_attempts: 2,
    backoff: "3ms",
    max_backoff: "4ms",
    max_snooze: "5ms",
    max_crashes: 6,
    result_ttl: "70000ms",
    expires_in: "80000ms",
  });
});

test("checkpoints and steps that the last release has stored arrive as they did", { timeout }, async (t) => {
  const { socket, receive } = await start(t);
  for (const [run, { checkpoint, step, arrived }] of Object.values(stored).entries()) {
    socket.write(`{"op":"run","run":${run},"type":"stored","checkpoint":${checkpoint}}\n`);
    const { request } = await receive();
    assert.equal((await receive()).op, "idle");
    socket.write(`{"op":"reply","run":${run},"request":${request},"status":"ready","value":${step}}\n`);
    assert.deepEqual((await receive()).output, [arrived, arrived]);
  }
});

test("a job that cannot be parsed is dead, and the next one runs", { timeout }, async (t) => {
  const { socket, send, receive } = await start(t);
  const payload = `${"[".repeat(100_000)}12345678901234567890${"]".repeat(100_000)}`;
  socket.write(`{"op":"run","run":1,"type":"echo","payload":${payload}}\n`);
  send({ op: "run", run: 2, type: "echo", payload: 5 });
  const { op, run, permanent } = await receive();
  assert.deepEqual([op, run, permanent], ["fail", 1, true]);
  assert.deepEqual(await receive(), { op: "done", run: 2, output: 5 });
});

test("a refused checkpoint throws in the handler", { timeout }, async (t) => {
  const { send, receive } = await start(t);
  send({ op: "run", run: 1, type: "resume", checkpoint: null });
  send({ op: "reply", run: 1, request: (await receive()).request, error: "the lease is lost" });
  assert.equal((await receive()).error.message, "The checkpoint failed: the lease is lost");
});

test("a run says when it is idle, and suspends only once its last request is answered", { timeout }, async (t) => {
  const { send, receive } = await start(t);
  const answer = ({ request }, reply) => send({ op: "reply", run: 1, request, ...reply });
  const isIdle = async (seen) => assert.deepEqual(await receive(), { op: "idle", run: 1, seen });
  send({ op: "run", run: 1, type: "together", queue: "q" });
  const requests = [];
  for (const op of ["sleep", "step", "call", "wait_for_signal"]) {
    const request = await receive();
    assert.deepEqual([request.op, request.parallel, request.branch], [op, true, undefined]);
    requests.push(request);
  }
  await isIdle(0);
  answer(requests.splice(1, 1)[0], { status: "run", step: "token" });
  const save = await receive();
  assert.deepEqual([save.op, save.step, save.value], ["save_step", "token", 1]);
  await isIdle(1);
  for (const [index, request] of requests.entries()) {
    answer(request, { status: "suspended" });
    await isIdle(index + 2);
  }
  answer(save, { status: "ready", value: null });
  assert.deepEqual(await receive(), { op: "suspend", run: 1 });
});

test("a request that follows a timer names its branch, unless it is on the main line", { timeout }, async (t) => {
  const { send, receive } = await start(t);
  send({ op: "run", run: 1, type: "late" });
  const branches = {};
  let message = await receive();
  for (; message.op !== "done"; message = await receive()) {
    if (message.op === "idle") continue;
    branches[message.name] = message.branch;
    send({ op: "reply", run: 1, request: message.request, status: "ready", value: null });
  }
  const { detached, ...others } = branches;
  assert.match(detached, /^[\da-f-]{36}$/);
  assert.deepEqual(others, { prompt: undefined, main: undefined, all: "1", nested: "2.1", any: "3.0" });
  assert.deepEqual(message.output, [7, "own format"]);
});

test("a run is not idle while a checkpoint is unanswered", { timeout }, async (t) => {
  const { send, receive } = await start(t);
  send({ op: "run", run: 1, type: "saving" });
  assert.equal((await receive()).op, "sleep");
  const { request } = await receive();
  // Two whole jobs give an early `idle` the time to show up.
  for (const run of [2, 3]) {
    send({ op: "run", run, type: "echo", payload: 5 });
    assert.deepEqual(await receive(), { op: "done", run, output: 5 });
  }
  send({ op: "reply", run: 1, request, error: null });
  const { name, branch } = await receive();
  assert.deepEqual([name, branch, await receive()], ["after", undefined, { op: "idle", run: 1, seen: 0 }]);
});

test("the program exits if the socket closes during a job", { timeout }, async (t) => {
  const { send, receive, socket, child } = await start(t);
  send({ op: "run", run: 1, type: "stop" });
  assert.equal((await receive()).op, "progress");
  socket.end();
  assert.equal(await child.ended, 1);
  assert.doesNotMatch(child.output, /closed down/);
});

test("without a worker, the program says how to start it", { timeout }, async (t) => {
  const child = new Scene(t).spawn(process.execPath, [program], { ACKLINE_SOCKET: "" });
  assert.equal(await child.ended, 1);
  assert.match(child.output, /ackline worker --queue QUEUE --pool -- node .*general\.js/);
});
