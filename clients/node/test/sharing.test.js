// What one job does in a process must not reach the others there.
const assert = require("node:assert/strict");
const { test } = require("node:test");
const { Queue } = require("ackline");
const { Scene, until } = require("./support.js");

test("jobs that share a process", { timeout: 120_000 }, async (t) => {
  const scene = new Scene(t);
  const { url, client } = await scene.redis();
  // With one attempt, a job that was blamed for another's error would be dead.
  const worker = scene.worker(url, require.resolve("./programs/sharing.js"), "--max-attempts", "1");
  const queue = new Queue("q", client);
  const outputOf = ({ state, error, attempts, output }) => {
    assert.deepEqual([state, error, attempts], ["succeeded", null, 1]);
    return output;
  };
  const run = async (type, payload, options) => outputOf(await queue.enqueueAndWait(type, payload, options));
  const logged = (pattern) => until(() => pattern.test(worker.output));

  await t.test("each starts with the async context of start-up", async () => {
    const payloads = ["at once", "later", "after a step", "at once"].map((when, index) => ({ when, name: `${index}` }));
    for (const payload of payloads) assert.deepEqual(await run("enter", payload), ["none", payload.name]);

    const ids = await queue.enqueueMany(payloads.map((payload) => ({ type: "enter", payload })));
    for (const [index, id] of ids.entries()) assert.deepEqual(outputOf(await queue.wait(id)), ["none", `${index}`]);
  });

  await t.test("a rejection that an ended job left is logged under its id, and the process goes on", async () => {
    await run("leave", "rejection", { id: "forgetful" });
    const pid = await run("raise", "go");
    await logged(/Unhandled rejection from job forgetful \(type leave, queue q\), which has ended.*left behind/s);
    assert.equal(await run("pid"), pid);
  });

  await t.test("an exception that an ended job left is logged, and the process is replaced after its job", async () => {
    await run("leave", "exception", { id: "careless" });
    const pid = await run("raise", "go");
    await logged(/Uncaught exception from job careless .*which has ended.*left behind/s);
    assert.notEqual(await run("pid"), pid);
    assert.doesNotMatch(worker.output, /hunter2/);
  });

  await t.test("an exception from outside any job costs the running job nothing", async () => {
    const pid = await run("raise", "break");
    await logged(/Uncaught exception outside any job.*the shared connection broke/s);
    assert.notEqual(await run("pid"), pid);
  });

  await t.test("after an exception in an idle process, the next job runs in a new one", async () => {
    await run("leave", "exception", { id: "idle" });
    await run("later", "go");
    const pid = await run("pid");
    process.kill(pid, "SIGUSR2");
    await logged(/Uncaught exception from job idle /);
    assert.notEqual(await run("pid"), pid);
  });

  for (const kind of ["rejection", "exception"]) {
    await t.test(`a running job's own ${kind} fails that job alone`, async () => {
      const bystander = await queue.enqueue("bystander", null, { id: `bystander-${kind}` });
      await logged(new RegExp(`^(?=.*standing by).*${bystander}`, "m"));
      const { state, error } = await queue.enqueueAndWait("stray", kind, { id: kind });
      assert.equal(state, "dead");
      assert.match(error, new RegExp(`from job ${kind} .*Error: left behind`, "s"));
      assert.doesNotMatch(error, /hunter2/);
      assert.equal(outputOf(await queue.wait(bystander)), "ran again");
    });
  }

  await t.test("a forked child that runs the program again takes no job, and ends none", async () => {
    const pid = await run("pid");
    assert.equal(await run("fork"), 1);
    assert.equal(await run("pid"), pid);
  });

  await t.test("a handler's client has the worker's Redis, and outlasts a closed connection", async () => {
    const pid = await run("enqueue");
    const own = await client.clientId();
    const clients = await client.sendCommand(["CLIENT", "LIST"]);
    const ids = Array.from(clients.matchAll(/^id=(\d+) .* cmd=xadd /gm), ([, id]) => id).filter(
      (id) => id !== `${own}`,
    );
    assert.equal(ids.length, 1);
    await client.sendCommand(["CLIENT", "KILL", "ID", ids[0]]);
    await logged(/The connection to Redis failed, and is being made again/);
    assert.equal(await run("enqueue"), pid);
    assert.equal(await client.xLen("ackline:{other}"), 2);
  });
});
