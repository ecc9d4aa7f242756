const assert = require("node:assert/strict");
const { test } = require("node:test");
const { setTimeout: sleep } = require("node:timers/promises");
const { Queue: NativeQueue } = require("ackline");
const { DelayedError, UnrecoverableError, Worker } = require("ackline/bullmq");
const { deferred, until } = require("../support.js");
const { next, openStage } = require("./stage.js");

const many = (count, opts) => Array.from({ length: count }, (_, data) => ({ name: "t", data, opts }));

test("a Worker of ackline/bullmq", { timeout: 120_000 }, async (t) => {
  const { subtest, scene, client, url } = await openStage(t);

  await subtest("does not give a retried job's waiter the earlier failure", async ({ queue, work, listen }) => {
    const events = listen();
    const job = await queue.add("t", {}, { removeOnFail: 100 });
    const worker = work(async ({ attemptsMade }) => (attemptsMade ? sleep(200, "second") : assert.fail("first")));
    await next(worker, "failed");
    await job.retry();
    assert.equal(await job.waitUntilFinished(events), "second");
  });

  await subtest("takes the reason of a failure from a plain object's message", async ({ queue, work }) => {
    const { id } = await queue.add("t", {});
    const worker = work(() => Promise.reject({ message: "declined", code: 402 }));
    const [[, error]] = await next(worker, "failed");
    assert.deepEqual([(await queue.getJob(id)).failedReason, error.cause.code], ["declined", 402]);
  });

  await subtest("reports a job's progress, log and result, once Redis has them", async ({ queue, work }) => {
    const events = [];
    const worker = work(async (job) => {
      await job.updateProgress({ done: 1 });
      assert.deepEqual([await job.log("one"), await job.log("two")], [1, 2]);
      await until(async () => (await queue.getJob(job.id)).progress.done === 1);
      return { at: new Date(0), big: 1e18, lone: "\ud800" };
    });
    for (const event of ["active", "progress", "completed"]) worker.on(event, () => events.push(event));
    const [, { id }] = await Promise.all([next(worker, "completed"), queue.add("t", { n: 1 })]);
    const job = await queue.getJob(id);
    assert.deepEqual(events, ["active", "progress", "completed"]);
    assert.deepEqual([job.data, job.progress, job.attemptsMade], [{ n: 1 }, { done: 1 }, 1]);
    assert.deepEqual(job.returnvalue, { at: "1970-01-01T00:00:00.000Z", big: 1e18, lone: "\ud800" });
    assert.ok(job.timestamp <= job.finishedOn && job.processedOn <= job.finishedOn);
    assert.deepEqual(await queue.getJobLogs(id), { logs: ["one", "two"], count: 2 });
    assert.deepEqual((await queue.getJobLogs(id, 0, 0, false)).logs, ["two"]);
  });

  await subtest("makes one attempt by default, and otherwise follows the backoff", async ({ queue, work }) => {
    const strategy = (attemptsMade, type, error) => (attemptsMade < 2 ? type.length + error.message.length : -1);
    const worker = work(
      async ({ name }) => {
        if (name === "own class") throw new UnrecoverableError("stop");
        if (name === "BullMQ's class") throw Object.assign(new Error("stop"), { name: "UnrecoverableError" });
        return name === "bigint" ? 1n : assert.fail("boom");
      },
      { settings: { backoffStrategy: strategy } },
    );
    const delays = {};
    worker.on("failed", ({ name, delay, finishedOn }) => {
      delays[name] = [...(delays[name] ?? []), finishedOn ? "end" : delay];
    });
    const cases = {
      default: [{}, ["end"]],
      bigint: [{}, ["end"]],
      "at once": [{ attempts: 2 }, [0, "end"]],
      fixed: [{ attempts: 3, backoff: 30 }, [30, 30, "end"]],
      exponential: [{ attempts: 4, backoff: { type: "exponential", delay: 20 } }, [20, 40, 80, "end"]],
      custom: [{ attempts: 9, backoff: { type: "own" } }, [7, "end"]],
      "own class": [{ attempts: 9 }, ["end"]],
      "BullMQ's class": [{ attempts: 9 }, ["end"]],
    };
    const adding = queue.addBulk(Object.entries(cases).map(([name, [opts]]) => ({ name, opts })));
    await next(worker, "failed", 15);
    for (const [name, [, expected]] of Object.entries(cases)) assert.deepEqual(delays[name], expected, name);
    const job = await queue.getJob((await adding)[4].id);
    assert.deepEqual([job.attemptsMade, job.failedReason, job.stacktrace.length], [4, "boom", 4]);
    assert.ok(job.finishedOn - job.timestamp >= 140);
    assert.equal(await queue.getFailedCount(), 8);
  });

  await subtest("gives a failed job one more attempt for each retry", async ({ queue, work }) => {
    const worker = work(async ({ attemptsMade }) => assert.fail(`after ${attemptsMade}`));
    const [, { id }] = await Promise.all([next(worker, "failed", 2), queue.add("t", {}, { attempts: 2 })]);
    for (const made of [2, 3]) {
      const failed = await queue.getJob(id);
      assert.deepEqual([failed.attemptsMade, await failed.getState()], [made, "failed"]);
      const [[[job]]] = await Promise.all([next(worker, "failed"), failed.retry()]);
      assert.deepEqual([job.attemptsMade, job.failedReason], [made + 1, `after ${made}`]);
    }
  });

  await subtest("uses no attempt for a job that is postponed or rate limited", async ({ queue, work }) => {
    const seen = [];
    const worker = work(async (job, token) => {
      seen.push([job.attemptsMade, job.attemptsStarted, job.progress]);
      await job.updateProgress(seen.length);
      if (seen.length < 3) await job.moveToDelayed(Date.now() + 20, token);
      if (seen.length === 1) throw new DelayedError();
      if (seen.length === 3) throw await worker.rateLimit(20).then(Worker.RateLimitError);
      return seen.length;
    });
    const [[[, result]]] = await Promise.all([next(worker, "completed"), queue.add("t", {}, { jobId: "own" })]);
    assert.deepEqual([result, seen], [4, [0, 1, 2, 3].map((progress) => [0, progress + 1, progress])]);
  });

  await subtest("keeps as many finished jobs as it is told to", async ({ queue, work }) => {
    const worker = work(async ({ data }) => data < 6 || assert.fail("late"), { removeOnFail: { count: 2 } });
    await Promise.all([next(worker, "failed", 4), queue.addBulk(many(10, { removeOnComplete: 3 }))]);
    await until(async () => (await queue.getJobCountByTypes("completed", "failed")) === 5);
    assert.deepEqual(
      (await queue.getJobs(["completed", "failed"])).map(({ data }) => data),
      [5, 4, 3, 9, 8],
    );

    const [{ finishedOn }] = await queue.getCompleted(0, 0);
    await until(() => Date.now() > finishedOn + 1000);
    await Promise.all([next(worker, "completed"), queue.add("t", -1, { removeOnComplete: { age: 1 } })]);
    await until(async () => (await queue.getCompleted()).every(({ data }) => data === -1));
  });

  await subtest("gives each waiter its own job's result, also if that is removed", async ({ queue, work, listen }) => {
    const gate = deferred();
    const processor = async ({ data }) => (data === "fail" ? assert.fail("no") : data === "slow" ? gate.promise : data);
    work(processor, { concurrency: 5 });
    const opts = { removeOnComplete: true, removeOnFail: true };
    const slow = await queue.add("t", "slow", opts);
    const events = listen();
    await assert.rejects(slow.waitUntilFinished(events, 50), /timed out before finishing/);
    const waiting = slow.waitUntilFinished(events);
    await until(async () => (await client.keys(`*outcome:${slow.id}`)).length === 1);
    gate.resolve("at last");
    assert.equal(await waiting, "at last");

    const jobs = [];
    for (const data of [1, 2, 3]) {
      jobs.push(await queue.add("t", data, { ...opts, jobId: "same" }));
      assert.equal(await jobs.at(-1).waitUntilFinished(events), data);
    }
    await until(async () => (await queue.getCompletedCount()) === 0);
    await queue.add("t", "kept", { jobId: "same" });
    assert.deepEqual(await Promise.all(jobs.map((job) => job.waitUntilFinished(events))), [1, 2, 3]);
    await assert.rejects((await queue.add("t", "fail", opts)).waitUntilFinished(events), { message: "no" });
    await assert.rejects((await queue.add("t", "fail")).waitUntilFinished(events), { message: "no" });
    const removed = await queue.add("t", 0, { delay: 60_000 });
    await Promise.all([assert.rejects(removed.waitUntilFinished(events), /removed|cancelled/), removed.remove()]);
  });

  await subtest(
    "frees an id as its job ends, if the worker's option removes that",
    async ({ t, queue, work, listen }) => {
      const options = { removeOnComplete: { count: 0 }, removeOnFail: { count: 0 } };
      const worker = work(async ({ data }) => (data % 2 ? assert.fail(`${data}`) : data), options);
      // As if it were slow to remove them, or had died before that.
      for (const method of ["remove", "purge"]) t.mock.method(worker.backend, method, async () => {});
      const events = listen();
      for (const data of [0, 1, 2, 3, 4]) {
        const job = await queue.add("t", data, { jobId: "same" });
        assert.equal(await job.waitUntilFinished(events).catch(({ message }) => Number(message)), data);
      }
      assert.equal(await queue.getJob("same"), undefined);
    },
  );

  await subtest("never exceeds its concurrency, even while that changes", async ({ queue, work }) => {
    const gates = [];
    const worker = work(() => new Promise((resolve) => gates.push(resolve)));
    const completed = next(worker, "completed", 5);
    await queue.addBulk(many(5));
    await until(() => gates.length === 1);
    assert.equal(await queue.getActiveCount(), 1);
    worker.concurrency = 3;
    await until(async () => (await queue.getActiveCount()) === 4 && gates.length >= 3);
    assert.equal(gates.length, 3);
    for (let index = 0; index < 5; index++) {
      await until(() => gates[index]);
      gates[index]();
    }
    assert.equal(new Set((await completed).map(([job]) => job.id)).size, 5);
  });

  await subtest("shares a limiter with the queue's other workers", async ({ queue, work }) => {
    await queue.addBulk(many(6));
    const limiter = { max: 2, duration: 3_600_000 };
    const workers = [0, 1].map(() => work(async () => {}, { limiter, concurrency: 5 }));
    await Promise.race(workers.map((worker) => next(worker, "completed")));
    await until(async () => (await queue.getWorkersCount()) === 2);
    assert.ok((await queue.getWaitingCount()) >= 4);
    await Promise.all(workers.map((worker) => worker.close()));
    // A worker without a limiter takes it away.
    work(async () => {});
    await until(async () => (await queue.getCompletedCount()) === 6);
  });

  await subtest("pauses, resumes and closes without losing a job or its place", async ({ queue, work }) => {
    const ran = [];
    const worker = work(({ data }) => sleep(10, ran.push(data)), { autorun: false });
    await queue.addBulk(many(4));
    const running = worker.run();
    await next(worker, "active");
    await Promise.all([worker.pause(), running]);
    assert.deepEqual([await queue.getActiveCount(), await queue.getCompletedCount()], [0, ran.length]);
    await Promise.all([next(worker, "drained"), worker.resume()]);
    assert.deepEqual(ran, [0, 1, 2, 3]);
    await Promise.all([next(worker, "active"), queue.add("t", 4)]);
    await Promise.all([next(worker, "completed"), next(worker, "closed"), worker.close()]);
    assert.deepEqual([worker.isRunning(), await queue.getCompletedCount()], [false, 5]);
  });

  await subtest("hands back its jobs when it is closed by force", async ({ queue, work }) => {
    const aborted = deferred();
    const worker = work((_job, _token, signal) => new Promise(() => signal.addEventListener("abort", aborted.resolve)));
    const [, job] = await Promise.all([next(worker, "active"), queue.add("t", {})]);
    await Promise.all([worker.close(true), aborted.promise]);
    assert.equal(await job.getState(), "waiting");
    assert.equal(
      (
        await next(
          work(async ({ attemptsMade }) => attemptsMade),
          "completed",
        )
      )[0][1],
      0,
    );
  });

  await subtest(
    "turns a listener's error into an event, and the job stays completed",
    async ({ queue, work, errors }) => {
      const worker = work(async () => {}).on("completed", () => assert.fail("a bad listener"));
      const [, job] = await Promise.all([next(worker, "error"), queue.add("t", {})]);
      assert.deepEqual([errors.pop().message, await job.getState()], ["a bad listener", "completed"]);
    },
  );

  await subtest("runs jobs that Ackline's own Queue has added", async ({ name, work }) => {
    work(async ({ data, attemptsMade }) => (attemptsMade === 0 ? assert.fail("once") : data));
    const queue = new NativeQueue(name, client);
    assert.deepEqual((await queue.enqueueAndWait("t", { n: 1 }, { maxAttempts: 2, backoff: 1 })).output, { n: 1 });
    assert.match((await queue.enqueueAndWait("t", Buffer.of(255))).errorMessage, /not JSON/);
  });

  for (const [maxStalledCount, crashes] of [
    [0, 1],
    [1, 3],
  ]) {
    await subtest(
      `fails a job that kills its process, with maxStalledCount ${maxStalledCount}`,
      async ({ name, queue }) => {
        const job = await queue.add("t", {});
        const args = [require.resolve("../programs/bullmq-host.js"), name, url, maxStalledCount];
        for (let crash = 0; crash < crashes; crash++)
          assert.equal(await scene.spawn(process.execPath, args).ended, null);
        const last = scene.spawn(process.execPath, args);
        assert.equal(await last.ended, 0);
        assert.match(last.output, /job stalled more than allowable limit/);
        assert.equal(await job.getState(), "failed");
      },
    );
  }
});
