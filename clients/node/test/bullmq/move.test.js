const assert = require("node:assert/strict");
const { dirname, join } = require("node:path");
const { test } = require("node:test");
const { next, openStage } = require("./stage.js");

const COMMAND = join(dirname(require.resolve("ackline/bullmq")), "cli.js");

test("ackline-bullmq move", { timeout: 120_000 }, async (t) => {
  const { subtest, scene, client, url } = await openStage(t);
  const start = (...args) => scene.spawn(process.execPath, [COMMAND, "move", "--redis", url, ...args]);
  async function move(...args) {
    const child = start(...args);
    return { status: await child.ended, output: child.output };
  }

  /** Writes a job as BullMQ 5 does. */
  function store(queue, id, place, { score, opts = {}, ...members } = {}) {
    const hash = { name: `job ${id}`, data: `{"n":"${id}"}`, opts: JSON.stringify(opts), timestamp: "1700000000000" };
    const key = `bull:${queue}:${place}`;
    return Promise.all([
      client.hSet(`bull:${queue}:${id}`, { ...hash, ...members }),
      score === undefined ? client.lPush(key, id) : client.zAdd(key, { score, value: id }),
    ]);
  }

  await subtest("keeps ids, order, options and due times, and says what it leaves", async ({ name, queue, work }) => {
    const due = Date.now() + 3_600_000;
    await store(name, "1", "wait");
    await store(name, "2", "wait", { opts: { attempts: 3, kl: 5, removeOnFail: false }, atm: "2" });
    await store(name, "3", "prioritized", { score: 7 * 2 ** 32, opts: { priority: 7 }, priority: "7" });
    await store(name, "own id", "delayed", { score: due * 4096 + 1, opts: { delay: 5, de: { id: "d" } } });
    await store(name, "repeat:s:1", "delayed", { score: due * 4096, rjk: "s" });
    await store(name, "child\u001b[2J", "wait", { parentKey: "bull:parents:1" });
    await store(name, "4", "active");

    assert.match((await move(name, "--dry-run")).output, /would move 4 jobs/);
    assert.equal(await queue.count(), 0);
    const { status, output } = await move(name);
    assert.equal(status, 1);
    assert.match(output, /moved 4 jobs.*1 job that BullMQ counts as active.*1 job of job sch.*child\\u\{1b\}.*flow/s);
    const left = (await client.keys(`bull:${name}:*`)).map((key) => key.slice(`bull:${name}:`.length));
    assert.deepEqual(left.sort(), ["4", "active", "child\u001b[2J", "delayed", "repeat:s:1", "wait"]);

    const [delayed] = await queue.getDelayed();
    assert.deepEqual([delayed.id, delayed.timestamp, delayed.delay], ["own id", 1700000000000, due - 1700000000000]);
    const failures = await next(
      work(async () => assert.fail("no")),
      "failed",
      3,
    );
    assert.deepEqual(
      failures.map(([job]) => [job.id, job.name, job.data.n, job.attemptsMade, Boolean(job.finishedOn)]),
      [1, 3, 1].map((attemptsMade, n) => [`${n + 1}`, `job ${n + 1}`, `${n + 1}`, attemptsMade, true]),
    );
  });

  await subtest("keeps a queue paused, and a job whose id is taken", async ({ name, queue }) => {
    await queue.add("other", {}, { jobId: "1" });
    await client.hSet(`bull:${name}:meta`, "paused", "1");
    await store(name, "1", "paused");
    assert.equal((await move(name)).status, 0);
    await queue.getJob("1");
    assert.deepEqual(
      (await queue.getWaiting()).map((job) => job.name),
      ["other", "job 1"],
    );
    assert.equal(await queue.isPaused(), true);
    assert.deepEqual(await move("misspelt"), {
      status: 1,
      output: 'misspelt: This Redis has no BullMQ queue at "bull:misspelt"\n',
    });
  });

  await subtest("leaves the jobs that BullMQ would not run, or that need their children", async ({ name, queue }) => {
    await queue.add("added again", {}, { jobId: "invoice" });
    await store(name, "invoice", "wait", { opts: { jobId: "invoice" } });
    await store(name, "free", "wait", { opts: { jobId: "free" } });
    await store(name, "1", "wait", { defa: "job stalled more than allowable limit" });
    await store(name, "2", "wait");
    await client.hSet(`bull:${name}:2:processed`, "bull:children:1", "42");
    const { status, output } = await move(name);
    assert.equal(status, 1);
    assert.match(output, /moved 1 job.*invoice: Ackline already has.*1: BullMQ would fail.*2: It is a parent/s);
    assert.deepEqual(await client.lRange(`bull:${name}:wait`, 0, -1), ["2", "1", "invoice"]);
    assert.equal(await queue.count(), 2);
  });

  await subtest("moves a queue's settings once, and names the one that stays", async ({ name, queue }) => {
    await client.hSet(`bull:${name}:meta`, { paused: "1", concurrency: "2", max: "5", duration: "1000" });
    const settings = async () => [await queue.isPaused(), await queue.getGlobalConcurrency()];
    assert.match((await move(name, "--dry-run")).output, /would be paused.*would set its global concurrency of 2/s);
    assert.deepEqual(await settings(), [false, null]);
    assert.match((await move(name)).output, /left its global rate limit of 5 in 1000 ms/);
    assert.deepEqual(await settings(), [true, 2]);
    await queue.resume();
    await queue.removeGlobalConcurrency();
    assert.doesNotMatch((await move(name)).output, /paused|concurrency/);
    assert.deepEqual(await settings(), [false, null]);
  });

  await subtest("neither loses nor repeats a job, however often it is killed", async ({ name }) => {
    const ids = Array.from({ length: 3000 }, (_, n) => `${n + 1}`);
    await Promise.all(ids.map((id) => store(name, id, "wait")));
    await client.hSet(`bull:${name}:meta`, "version", "bullmq");
    const stream = `ackline:{${name}}`;
    for (let kills = 0; kills < 4; kills++) {
      const [child, before] = [start(name), await client.xLen(stream)];
      // Without a pause between the looks, so that the kill comes in the middle of a group.
      const deadline = Date.now() + 20_000;
      while (child.exitCode === null && (await client.xLen(stream)) === before) assert.ok(Date.now() < deadline);
      child.kill("SIGKILL");
      await child.ended;
    }
    assert.equal((await move(name)).status, 0);
    assert.deepEqual(await client.keys(`bull:${name}:*`), [`bull:${name}:meta`]);
    assert.deepEqual(
      (await client.xRange(stream, "-", "+")).map(({ message }) => message.id),
      ids,
    );
  });
});
