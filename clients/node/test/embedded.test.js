const assert = require("node:assert/strict");
const { test } = require("node:test");
const { Admin, App, PermanentError, Queue, Snooze } = require("ackline");
const { Scene, children, deferred, until, withVariables } = require("./support.js");

test("a worker inside the application", { timeout: 90_000 }, async (t) => {
  const scene = new Scene(t);
  const { url: redis, client } = await scene.redis();
  const admin = new Admin(redis);
  scene.after(() => admin.close());
  const wait = { timeout: 20_000 };
  const run = (queue, type, options) => new Queue(queue, client).enqueueAndWait(type, null, { wait, ...options });

  await t.test("gives each queue its own concurrency, and closes when its jobs have ended", async () => {
    const running = { wide: 0, narrow: 0 };
    const gate = deferred();
    const app = new App().handle("t", (_, { queue }) => {
      running[queue]++;
      return gate.promise;
    });
    for (const name of Object.keys(running)) await new Queue(name, client).enqueueMany(Array(5).fill({ type: "t" }));
    const worker = await scene.start(app, { queues: { wide: 3, narrow: 1 }, redis: client });
    await until(() => running.wide === 3 && running.narrow === 1);
    assert.deepEqual([(await admin.counts("wide")).waiting, (await admin.counts("narrow")).waiting], [2, 4]);
    const closing = worker.close();
    gate.resolve();
    await closing;
    const counts = await admin.counts("wide");
    assert.deepEqual([counts.waiting, counts.running], [5 - running.wide, 0]);
  });

  await t.test("gives up on a job that ignores its timeout, and on no other", async () => {
    const [failures, gate] = [[], deferred()];
    let runs = 0;
    const app = new App()
      .handle("hang", () => gate.promise, { timeout: 200, killAfter: 100, maxAttempts: 1 })
      .handle("beside", () => ++runs && gate.promise.then(() => "fine"))
      .on("failed", (job, error, state) => failures.push([job.type, error.reason, state]));
    await scene.start(app, { queues: ["hanging"], concurrency: 2, redis });
    const beside = run("hanging", "beside");
    await until(() => runs === 1);
    const hung = await run("hanging", "hang", { id: "hung" });
    assert.equal(hung.state, "dead");
    await until(() => failures.length > 0);
    gate.resolve();
    assert.deepEqual([(await beside).output, runs], ["fine", 1]);
    assert.deepEqual(failures, [["hang", "timeout", "dead"]]);
    assert.equal((await admin.job("hanging", "hung")).state, "dead");
  });

  await t.test("tells listeners what Redis has recorded, and nothing of a snooze", async (t) => {
    const printed = t.mock.method(console, "error", () => {});
    const events = [];
    let snoozes = 0;
    const app = new App()
      .handle("flaky", (_, job) => {
        if (snoozes++ === 0) throw new Snooze(1);
        if (job.attempt === 1) throw new Error("once");
        return "ok";
      })
      .handle("broken", () => Promise.reject(new PermanentError("always")))
      .on("completed", () => Promise.reject(new Error("a bad listener")))
      .on("completed", async (job, output) => events.push([output, (await admin.job(job.queue, job.id)).state]))
      .on("failed", (_, error, state) => events.push([error.message, state]));
    const worker = await scene.start(app, { queues: ["heard"], redis });
    await run("heard", "broken");
    assert.equal((await run("heard", "flaky", { backoff: 0 })).state, "succeeded");
    await worker.close();
    assert.deepEqual(events, [
      ["always", "dead"],
      ["once", "retrying"],
      ["ok", "succeeded"],
    ]);
    assert.match(printed.mock.calls[0].arguments[0], /a bad listener/);
  });

  await t.test("has a catch-all handler with options of its own, and tells when a job was added", async () => {
    const describe = (_, job) => [job.type, job.maxAttempts, job.deadline.getFullYear() > 2100, +job.enqueuedAt];
    const app = new App().handle("named", describe).handle("*", describe, { maxAttempts: 2, timeout: Infinity });
    await scene.start(app, { queues: ["any"], redis });
    const { output, entryId } = await run("any", "unheard of", { delay: 50 });
    assert.deepEqual(output, ["unheard of", 2, true, Number.parseInt(entryId, 10)]);
    assert.deepEqual((await run("any", "named")).output.slice(0, 3), ["named", 15, false]);
  });

  await t.test("runs workflows inside middleware", async () => {
    const app = new App()
      .use(async (_, __, next) => await next())
      .handle("t", (_, { workflow }) =>
        Promise.all(
          [1, 2].map(async (n) => {
            const value = await workflow.step("same name", () => n);
            await workflow.sleep("rest", 10);
            return value;
          }),
        ),
      );
    await scene.start(app, { queues: ["flows"], redis });
    assert.deepEqual((await run("flows", "t")).output, [1, 2]);
  });

  await t.test("rejects if it cannot start, and says why", async () => {
    const start = (options) => new App().handle("t", String).start({ queues: ["q"], redis, ...options });
    await withVariables({ ACKLINE_LEASE: "soon" }, () => assert.rejects(start(), /soon/));
    await withVariables({ ACKLINE_BINARY: scene.path() }, () => assert.rejects(start(), /did not start.*ENOENT/));
    await assert.rejects(start({ queues: { q: 1 }, concurrency: 2 }), /cannot go with/);
  });

  await t.test("in another process", async (t) => {
    const own = new Scene(t);
    const queue = new Queue("q", client);
    const variables = { ACKLINE_REDIS: redis, ACKLINE_LEASE: "1s" };
    const hosts = [0, 1].map(() => own.spawn(process.execPath, [require.resolve("./programs/host.js")], variables));
    await until(() => hosts.every(({ output }) => output.includes("ready")));

    await t.test("a blocked event loop keeps its lease", async () => {
      assert.equal((await queue.enqueueAndWait("block", 2500, { wait })).state, "succeeded");
      assert.equal(hosts.flatMap(({ output }) => output.match(/blocking/g) ?? []).length, 1);
    });

    await t.test("the job of a host that is killed runs elsewhere, and its child exits", async () => {
      const id = await queue.enqueue("slow", null, { maxAttempts: 1 });
      await until(() => hosts.some(({ output }) => output.includes("started")));
      const [killed] = hosts.splice(hosts[0].output.includes("started") ? 0 : 1, 1);
      const [child] = children(killed.pid);
      killed.kill("SIGKILL");
      assert.equal((await queue.wait(id, wait)).state, "succeeded");
      await until(() => !children().includes(child));
    });

    await t.test("a child that dies is started again, and closing lets the host exit", async () => {
      const [host] = hosts;
      process.kill(children(host.pid)[0], "SIGKILL");
      await until(() => host.output.includes("It is being started again"));
      host.output = "";
      const id = await queue.enqueue("slow", null);
      await until(() => host.output.includes("started"));
      host.kill("SIGTERM");
      assert.equal(await host.ended, 0);
      assert.match(host.output, /closed/);
      assert.equal((await admin.job("q", id)).state, "succeeded");
    });
  });
});

test("a pool's process has listeners, and its onExit gets what is left of the grace", {
  timeout: 60_000,
}, async (t) => {
  const scene = new Scene(t);
  const { url, client } = await scene.redis();
  const worker = scene.worker(url, require.resolve("./programs/leaving.js"));
  await new Queue("q", client).enqueueAndWait("t", null);
  worker.kill("SIGTERM");
  assert.equal(await worker.ended, 0);
  assert.match(worker.output, /completed t: done.*closed down slowly/s);
});
