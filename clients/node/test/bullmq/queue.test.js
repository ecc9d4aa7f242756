const assert = require("node:assert/strict");
const { test } = require("node:test");
const { FlowProducer, Queue, QueueEvents, Worker } = require("ackline/bullmq");
const { deferred, until } = require("../support.js");
const { next, openStage } = require("./stage.js");

const names = (jobs) => jobs.map(({ name }) => name);

test("a Queue of ackline/bullmq", { timeout: 120_000 }, async (t) => {
  const { subtest, client, connection, url } = await openStage(t);

  await subtest("stores data as JSON.stringify does, under any name, with its defaults", async ({ open }) => {
    const queue = open({ defaultJobOptions: { attempts: 3, backoff: 50 } });
    const data = { at: new Date(0), big: 1e18, lone: "\ud800", gone: undefined };
    const added = await queue.add("two\nlines", data, { attempts: 2 });
    const job = await queue.getJob(added.id);
    assert.deepEqual([job.name, job.data], ["two\nlines", JSON.parse(JSON.stringify(data))]);
    assert.deepEqual(job.opts, { attempts: 2, backoff: { type: "fixed", delay: 50 } });
    assert.deepEqual([job.timestamp, await job.getState()], [added.timestamp, "waiting"]);
    assert.deepEqual((await queue.getJob((await queue.add("none")).id)).data, {});
    assert.equal((await queue.getJob((await queue.add("null", null)).id)).data, null);
    assert.equal(await queue.getJob("unknown"), undefined);
    await assert.rejects(queue.add("big", "12345", { sizeLimit: 5 }), /exceeds the limit 5 bytes/);
  });

  await subtest("keeps the order of calls that are not awaited, and of a bulk", async ({ queue }) => {
    const opts = (n) => [{}, { jobId: `id-${n}` }, { deduplication: { id: `d${n}` } }][n % 3];
    const adding = Array.from({ length: 12 }, (_, n) => queue.add(`${n}`, n, opts(n)));
    const bulk = await queue.addBulk(Array.from({ length: 600 }, (_, n) => ({ name: `${n + 12}`, data: n })));
    const all = [...(await Promise.all(adding)), ...bulk];
    assert.equal(new Set(all.map(({ id }) => id)).size, 612);
    assert.deepEqual(names(await queue.getWaiting(0, 14)), names(all.slice(0, 15)));
    assert.deepEqual(names(await queue.getJobs("waiting", 1, 2)), ["610", "609"]);
    await assert.rejects(queue.addBulk([{ name: "fine" }, { name: "bad", opts: { lifo: true } }]), /"lifo"/);
    assert.equal(await queue.count(), 612);
  });

  await subtest("drops a job whose id is taken, whatever its name, and no job beside it", async ({ queue }) => {
    const ids = ["a", "b", "a", "c"];
    const jobs = await queue.addBulk(ids.map((jobId, n) => ({ name: `name ${n}`, data: n, opts: { jobId } })));
    assert.deepEqual(
      jobs.map(({ id }) => id),
      ids,
    );
    assert.deepEqual(names(await queue.getWaiting()), ["name 0", "name 1", "name 3"]);
    assert.equal(await queue.getFailedCount(), 0);
  });

  await subtest("keeps an id for exactly as long as its job", async ({ queue, work }) => {
    const ran = [];
    const worker = work(async ({ data, name }) => {
      ran.push(data);
      if (name === "fail") throw new Error("no");
    });
    const finish = (name, data, opts) =>
      Promise.all([next(worker, name === "fail" ? "failed" : "completed"), queue.add(name, data, opts)]);
    for (const name of ["pass", "fail"]) {
      await finish(name, `${name} 1`, { jobId: name });
      await queue.add(name, "dropped", { jobId: name });
      await queue.addBulk([0, 1].map(() => ({ name, data: "dropped", opts: { jobId: name } })));
      assert.equal(await queue.remove(name), 1);
      const opts = { jobId: name, removeOnComplete: true, removeOnFail: true };
      await finish(name, `${name} 2`, opts);
      assert.equal(await queue.getJob(name), undefined);
      await finish(name === "pass" ? "renamed" : name, `${name} 3`, opts);
    }
    assert.deepEqual(ran, ["pass 1", "pass 2", "pass 3", "fail 1", "fail 2", "fail 3"]);
    assert.equal(await queue.getJobCountByTypes(), 0);
  });

  await subtest("does not let an old Job act on a newer one with its id", async ({ queue }) => {
    const old = await queue.add("t", "old", { jobId: "same" });
    await old.remove();
    await queue.add("t", "new", { jobId: "same" });
    await old.remove();
    assert.deepEqual([await old.getState(), (await queue.getJob("same")).data], ["unknown", "new"]);
  });

  await subtest("counts, promotes and drains delayed jobs while no worker runs", async ({ queue }) => {
    const later = await queue.add("later", {}, { delay: 120_000, jobId: "later", deduplication: { id: "d" } });
    await queue.add("soon", {}, { delay: 60_000, jobId: "soon" });
    await queue.add("now", {}, { jobId: "now" });
    assert.deepEqual(await queue.getJobCounts("waiting", "delayed"), { waiting: 1, delayed: 2, paused: 0 });
    assert.deepEqual(names(await queue.getDelayed()), ["soon", "later"]);
    await queue.drain();
    assert.deepEqual(names(await queue.getJobs()).sort(), ["later", "soon"]);
    await later.promote();
    assert.equal(await later.getState(), "waiting");
    await assert.rejects(later.promote(), /not in the delayed state/);
    await queue.drain(true);
    assert.equal(await queue.count(), 0);
    assert.notEqual((await queue.add("again", {}, { deduplication: { id: "d" } })).id, later.id);
  });

  await subtest("runs jobs without a priority first, and then from the lowest", async ({ queue, work }) => {
    for (const priority of [2 ** 21, 5, 0, 2 ** 20, 1]) await queue.add(`${priority}`, {}, { priority });
    await (await queue.add("changed", {}, { priority: 9 })).changePriority({ priority: 3 });
    const done = (
      await next(
        work(async () => {}),
        "completed",
        6,
      )
    ).map(([job]) => job.name);
    assert.deepEqual(done, ["0", "1", "changed", "5", "1048576", "2097152"]);
  });

  await subtest("deduplicates until the job has finished", async ({ queue, open, work }) => {
    const add = (from, data) => from.add("t", data, { deduplication: { id: "page" } });
    const [first, second] = await Promise.all([add(queue, 1), add(open(), 1)]);
    assert.deepEqual([second.id, await queue.getDeduplicationJobId("page")], [first.id, first.id]);
    const worker = work(async () => {});
    await next(worker, "completed");
    const [[[job]]] = await Promise.all([next(worker, "completed"), add(queue, 2)]);
    assert.deepEqual([job.data, await queue.getCompletedCount()], [2, 2]);
    assert.deepEqual(await client.keys(`*${queue.name}*deduplication*`), []);
  });

  await subtest("throttles and debounces", async ({ queue, work }) => {
    const throttle = (data, ttl) =>
      queue.add("throttled", data, { deduplication: { id: "t", ttl }, removeOnComplete: true });
    const worker = work(async () => {});
    const [, first] = await Promise.all([next(worker, "completed"), throttle(1, 60_000)]);
    assert.equal((await throttle(2, 60_000)).id, first.id);
    assert.equal(await queue.removeDeduplicationKey("t"), 1);
    await worker.pause();
    const short = await throttle(3, 30);
    await until(async () => (await throttle(4, 60_000)).id !== short.id);
    assert.deepEqual(
      (await queue.getWaiting()).map(({ data }) => data),
      [3, 4],
    );

    const deduplication = { id: "d", ttl: 60_000, extend: true, replace: true };
    for (const data of [1, 2, 3]) await queue.add("debounced", data, { deduplication, delay: 60_000 });
    assert.deepEqual(
      (await queue.getDelayed()).map(({ data }) => data),
      [3],
    );
  });

  await subtest("pauses, and refuses to remove an active job", async ({ queue, work }) => {
    await queue.pause();
    const gate = deferred();
    const worker = work(() => gate.promise);
    const job = await queue.add("t", {});
    await worker.waitUntilReady();
    assert.deepEqual([await queue.isPaused(), await queue.getJobCounts("waiting")], [true, { waiting: 0, paused: 1 }]);
    await Promise.all([next(worker, "active"), queue.resume()]);
    assert.equal(await queue.remove(job.id), 0);
    await assert.rejects(job.remove(), /locked by another worker/);
    await assert.rejects(queue.obliterate(), /active jobs/);
    gate.resolve();
    await next(worker, "completed");
    await queue.add("t", {}, { delay: 60_000 });
    await queue.obliterate();
    assert.deepEqual([await queue.getJobCountByTypes(), await queue.isPaused()], [0, false]);
  });

  await subtest("retries and cleans", async ({ queue, work }) => {
    let isBroken = true;
    const worker = work(async ({ name }) => (isBroken ? assert.fail(name) : name));
    await Promise.all([
      next(worker, "failed", 3),
      queue.addBulk(["a", "b", "c"].map((name) => ({ name, opts: { jobId: name } }))),
    ]);
    const [c, , a] = await queue.getFailed();
    assert.deepEqual([c.failedReason, c.attemptsMade, c.stacktrace.length], ["c", 1, 1]);
    assert.deepEqual(await queue.clean(60_000, 0, "failed"), []);
    assert.deepEqual(await queue.clean(0, 1, "failed"), [a.id]);
    assert.equal(await queue.getJob(a.id), undefined);
    isBroken = false;
    await Promise.all([next(worker, "completed"), c.retry()]);
    await assert.rejects(c.retry(), /not in the failed state/);
    await Promise.all([next(worker, "completed"), queue.retryJobs()]);
    assert.deepEqual(
      (await queue.getCompleted()).map(({ returnvalue }) => returnvalue),
      ["b", "c"],
    );
    await worker.close();
    await queue.addBulk([{ name: "plain" }, { name: "prioritized", opts: { priority: 1 } }]);
    await until(async () => (await queue.clean(0, 0, "wait")).length > 0);
    assert.deepEqual(names(await queue.getWaiting()), ["prioritized"]);
  });

  await subtest("has job schedulers and repeatable jobs", async ({ queue, work }) => {
    const template = { name: "tick", data: { n: 1 }, opts: { attempts: 2 } };
    for (const _ of [1, 2]) await queue.upsertJobScheduler("every: second", { every: 1000 }, template);
    assert.equal(await queue.count(), 1);
    const runs = await next(
      work(async () => {}),
      "completed",
      2,
    );
    for (const [job] of runs)
      assert.deepEqual([job.name, job.data, job.repeatJobKey], ["tick", { n: 1 }, "every: second"]);
    const { next: _, ...scheduler } = await queue.getJobScheduler("every: second");
    const { name, ...rest } = template;
    assert.deepEqual(scheduler, { key: "every: second", name, every: 1000, template: rest });
    assert.deepEqual(
      [await queue.removeJobScheduler("every: second"), await queue.removeJobScheduler("x")],
      [true, false],
    );

    const repeat = { pattern: "0 0 8 * * *", tz: "Asia/Tokyo" };
    await queue.add("daily", {}, { repeat });
    const [daily, ...others] = await queue.getRepeatableJobs();
    assert.deepEqual([daily.name, new Date(daily.next).getUTCHours(), others], ["daily", 23, []]);
    assert.equal(await queue.removeRepeatable("daily", repeat), true);
    await assert.rejects(queue.upsertJobScheduler("s", { every: 5000, limit: 3 }), /"limit" is not supported/);
  });

  await subtest("keeps apart queues that differ only in braces or prefix, on any connection", async ({ open }) => {
    const queues = [
      open({}, "{mail}"),
      open({ connection: { url } }, "mail"),
      open({ connection: client, prefix: "{b}" }, "mail"),
    ];
    for (const queue of queues) await queue.add("t", {});
    for (const queue of queues) assert.equal(await queue.count(), 1);
    assert.equal(await client.xLen("ackline:{mail}"), 1);
  });

  await subtest("names whatever it does not support", async ({ t, queue, open }) => {
    const job = await queue.add("t", {});
    const refusals = {
      FlowProducer: () => new FlowProducer(),
      '"parent"': () => queue.add("t", {}, { parent: { id: "1" } }),
      '"atempts"': () => queue.add("t", {}, { atempts: 3 }),
      '"keepLastIfActive"': () => queue.add("t", {}, { deduplication: { id: "d", keepLastIfActive: true } }),
      '"metrics"': () => new Worker("q", null, { connection, metrics: {} }),
      '"keyPrefix"': () => new Queue("q", { connection: { ...connection, keyPrefix: "x" } }),
      "sandboxed processor": () => new Worker("q", "./processor.js", { connection }),
      '"completed" of QueueEvents': () => new QueueEvents("q", { connection }).on("completed", String),
      "Queue.getMetrics": () => queue.getMetrics("completed"),
      client: () => queue.client,
      "Job.updateData": () => job.updateData({}),
      "Job.log outside": () => job.log("line"),
    };
    for (const [name, use] of Object.entries(refusals)) {
      await assert.rejects(
        async () => use(),
        ({ message }) => message.includes(name) && /not supported/.test(message),
      );
    }
    const warn = t.mock.method(process, "emitWarning", () => {});
    open({ connection: { ...connection, maxRetriesPerRequest: null, connectTimeout: 5 } });
    assert.deepEqual(
      warn.mock.calls.map((call) => /"(.*)" has no effect/.exec(call.arguments[0])[1]),
      ["connectTimeout"],
    );
  });
});
