const assert = require("node:assert/strict");
const { test } = require("node:test");
const { connectRedis, EnqueueManyError, Queue } = require("ackline");
const { LIBRARIES, Scene, until, withVariables } = require("./support.js");

const jobs = (count, size = 0) =>
  Array.from({ length: count }, (_, index) => ({ type: "t", payload: [index, "x".repeat(size)] }));

for (const [name, library] of LIBRARIES) {
  test(`enqueueMany, with ${name}`, { timeout: 60_000, skip: !library && "it is not installed" }, async (t) => {
    const scene = new Scene(t);
    const { client: admin, url } = await scene.redis();
    const client = scene.keep(await withVariables({ ACKLINE_REDIS: url }, () => connectRedis(library)));
    const stored = async (queue) =>
      new Map(
        (await admin.xRange(`ackline:{${queue}}`, "-", "+")).map((it) => [JSON.parse(it.message.payload)[0], it.id]),
      );

    /** The client, which now also calls `before` with how many commands have been sent and are under way. */
    function watched(before) {
      let sent = 0;
      let underWay = 0;
      return {
        sendCommand(args) {
          before(++sent, ++underWay);
          return (client.call ? client.call(...args) : client.sendCommand(args)).finally(() => underWay--);
        },
      };
    }

    await t.test("15,000 jobs are all added, in order", async () => {
      const ids = await new Queue("many", client).enqueueMany(jobs(15_000, 200));
      assert.deepEqual([...(await stored("many"))], [...ids.entries()]);
      assert.equal(ids.length, 15_000);
    });

    await t.test("a pipeline is bounded in jobs and in bytes", async () => {
      for (const [list, expected] of [
        [jobs(1200), 500],
        [jobs(10, 300_000), 3],
        [jobs(2, 2 ** 21), 1],
      ]) {
        let most = 0;
        const counting = watched((_, underWay) => {
          most = Math.max(most, underWay);
        });
        assert.equal((await new Queue("bounded", counting).enqueueMany(list)).length, list.length);
        assert.equal(most, expected);
      }
    });

    await t.test("a bad job at the end stops all from being sent", async () => {
      const list = [...jobs(600), { type: "t", payload: { due: new Date() } }];
      await assert.rejects(new Queue("bad", client).enqueueMany(list), /^TypeError: jobs\[600\]: payload\.due /);
      assert.equal(await admin.exists("ackline:{bad}"), 0);
    });

    await t.test("when Redis fills up, the error says exactly which jobs it has", async (t) => {
      await admin.flushAll();
      const used = Number(/used_memory:(\d+)/.exec(await admin.info("memory"))[1]);
      await admin.configSet("maxmemory", String(used + 1_500_000));
      t.after(() => admin.configSet("maxmemory", "0"));
      const error = await new Queue("full", client).enqueueMany(jobs(5000, 1000)).catch((error) => error);
      assert.ok(error instanceof EnqueueManyError);
      assert.deepEqual(error.added, await stored("full"));
      assert.deepEqual(error.maybeAdded, []);
      assert.deepEqual(
        error.notAdded,
        [...jobs(5000).keys()].filter((index) => !error.added.has(index)),
      );
      assert.match(error.message, /\(OOM .*Added: \d+ \(indexes 0-\d+.*Maybe added: none\. Not added: .*-4999\)\.$/);
    });

    await t.test("when the connection is closed, the jobs without an answer may have been added", async () => {
      // Redis holds the second pipeline, and so never answers it.
      const pausing = watched((sent) => {
        if (sent === 501) (client.call ? client.call("BLPOP", "none", 0) : client.blPop("none", 0)).catch(() => {});
      });
      const failure = new Queue("cut", pausing).enqueueMany(jobs(1200)).catch((error) => error);
      await until(async () => (await admin.info("clients")).includes("blocked_clients:1"));
      await scene.close(client);
      const { added, maybeAdded, notAdded } = await failure;
      const indexes = [...jobs(1200).keys()];
      assert.deepEqual(
        [[...added.keys()], maybeAdded, notAdded],
        [indexes.slice(0, 500), indexes.slice(500, 1000), indexes.slice(1000)],
      );
    });
  });
}
