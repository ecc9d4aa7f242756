const assert = require("node:assert/strict");
const { test } = require("node:test");
const { inspect } = require("node:util");
const { Admin, AdminError, App, PermanentError, Queue } = require("ackline");
const { createClient } = require("redis");
const { Scene, collect, freePort, until } = require("./support.js");

test("an Admin", { timeout: 60_000 }, async (t) => {
  const scene = new Scene(t);
  const { url, port, client } = await scene.redis();
  const admin = new Admin(client);
  scene.after(() => admin.close());

  await t.test("shows a job with the application's own names and values untouched", async () => {
    const payload = { big_at: 2n ** 60n, next_runs: "soon" };
    const id = "a/../b?c=%20 #";
    await new Queue("shown", client).enqueue("t", payload, { id, priority: 3, meta: { sent_at: "noon" } });
    const job = await admin.job("shown", id);
    assert.deepEqual([job.id, job.state, job.priority], [id, "waiting", 3]);
    assert.deepEqual([job.payload, job.meta], [payload, { sent_at: "noon" }]);
    assert.equal(job.enqueuedAt.getTime(), Number.parseInt(job.entryId, 10));
    assert.equal(await admin.job("shown", ".."), null);
    await new Queue("shown", client).enqueue("t", Buffer.of(255), { id: "bytes" });
    assert.deepEqual((await admin.job("shown", "bytes")).payload, Buffer.of(255));
  });

  await t.test("goes through more jobs than a page holds, and cancels, deletes and clears them", async () => {
    const jobs = Array.from({ length: 450 }, (_, n) => ({
      type: n % 2 ? "odd" : "even",
      payload: n,
      key: `k${n % 3}`,
    }));
    const ids = await new Queue("many", client).enqueueMany(jobs);
    assert.deepEqual(await collect(admin.jobs("many", "waiting"), "id"), ids);
    assert.equal((await collect(admin.jobs("many", "waiting", { type: "odd" }))).length, 225);
    assert.equal(await admin.cancel("many", ids[0]), "cancelled");
    await admin.delete("many", ids[3]);
    await assert.rejects(admin.delete("many", ids[3]), (error) => error instanceof AdminError && error.status === 404);
    await assert.rejects(admin.clear("many", { key: undefined }), /key must be a string/);
    assert.equal(await admin.clear("many", { key: "k1" }), 150);
    assert.equal((await admin.counts("many")).waiting, 298);
    assert.equal(await admin.clear("many"), 298);
  });

  await t.test("retries dead jobs, and shows the parts of their errors", async () => {
    let isBroken = true;
    const app = new App().handle("t", () => (isBroken ? Promise.reject(new PermanentError("no")) : "yes"));
    await scene.start(app, { queues: ["dying"], redis: url });
    const queue = new Queue("dying", client);
    const { id } = await queue.enqueueAndWait("t", null);
    const { outcome } = await admin.job("dying", id);
    assert.deepEqual([outcome.errorClass, outcome.errorMessage], ["PermanentError", "no"]);
    assert.match(outcome.errorTrace, /admin\.test\.js/);
    isBroken = false;
    assert.equal(await admin.retryDead("dying", { type: "other" }), 0);
    assert.equal(await admin.retryDead("dying"), 1);
    assert.equal((await queue.wait(id)).output, "yes");
    assert.ok((await admin.queues()).some(({ name }) => name === "dying"));
  });

  await t.test("pauses, limits and schedules", async () => {
    await admin.pause("held", { key: "acme" });
    assert.deepEqual([(await admin.key("held", "acme")).paused, (await admin.queue("held")).paused], [true, false]);
    assert.deepEqual(await collect(admin.keys("held"), "key"), ["acme"]);
    await admin.setLimits("held", { limit: 5, perKey: 2 });
    assert.deepEqual((await admin.queue("held")).limits, { limit: 5, perKey: 2 });
    await assert.rejects(admin.setLimits("held", { limit: Infinity }), /limit must be/);
    await admin.resetLimits("held");
    assert.deepEqual((await admin.queue("held")).limits, {});

    const job = { type: "report", payload: {}, meta: { tenant: "acme" } };
    const schedule = await admin.setSchedule("held", "daily", job, { cron: "0 8 * * *", timezone: "Asia/Tokyo" });
    assert.equal(schedule.nextRuns[0].getUTCHours(), 23);
    await admin.pauseSchedule("held", "daily");
    assert.deepEqual(await collect(admin.schedules("held"), "paused"), [true]);
    await admin.removeSchedule("held", "daily");
    assert.deepEqual(await collect(admin.schedules("held")), []);
  });

  await t.test("uses a client's login and database, and a prefix, and never shows the password", async () => {
    const password = "p@ss/w:rd#1";
    await client.sendCommand(["ACL", "SETUSER", "shop", "on", `>${password}`, "~*", "+@all"]);
    const own = await scene.connect(createClient({ socket: { port }, username: "shop", password, database: 3 }));
    await new Queue("q", own, { prefix: "shop" }).enqueue("t", null);
    const other = new Admin(own, { prefix: "shop" });
    assert.equal((await other.counts("q")).waiting, 1);
    await other.close();
    assert.equal((await other.counts("q")).waiting, 1);
    await other.close();
    assert.equal((await admin.counts("q")).waiting, 0);
    assert.doesNotMatch(inspect(other, { showHidden: true, depth: 9 }), /p@ss/);
    const wrong = new Admin(`redis://shop:wrong-secret@127.0.0.1:${port}`);
    await assert.rejects(
      wrong.counts("q"),
      (error) => error instanceof AdminError && !/wrong-secret/.test(inspect(error)),
    );
    await wrong.close();
  });

  await t.test("calls the API of ackline serve", async () => {
    const [token, address] = ["a-token-of-enough-length", `127.0.0.1:${await freePort()}`];
    scene.spawn(process.env.ACKLINE_BINARY, ["serve", "--redis", url, "--listen", address], {
      ACKLINE_API_TOKEN: token,
    });
    const remote = Admin.fromUrl(`http://${address}/api/v1/`, token);
    await until(() => remote.counts("shown").catch(() => false));
    assert.equal((await remote.counts("shown")).waiting, 2);
    await assert.rejects(Admin.fromUrl(`http://${address}`, "another").counts("shown"), { status: 401 });
  });

  await t.test("does not keep Node alive", async () => {
    const script = `new (require("ackline").Admin)().counts("shown").then(({ waiting }) => console.log(String(waiting)))`;
    const child = scene.spawn(process.execPath, ["-e", script], { ACKLINE_REDIS: url });
    assert.deepEqual([await child.ended, child.output], [0, "2\n"]);
  });
});
