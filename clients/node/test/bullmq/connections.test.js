const assert = require("node:assert/strict");
const { readFileSync, writeFileSync } = require("node:fs");
const { test } = require("node:test");
const { Queue, QueueEvents, Worker } = require("ackline/bullmq");
const { LIBRARIES, Scene, certify, freePort, until } = require("../support.js");
const { next } = require("./stage.js");

const Ioredis = new Map(LIBRARIES).get("ioredis");
const skip = !Ioredis && "ioredis is not installed";

/** It takes the API, the worker and the library's own client to get this result. */
async function assertRuns(connection) {
  const options = { connection };
  const [queue, events, worker] = [
    new Queue("q", options),
    new QueueEvents("q", options),
    new Worker("q", String, options),
  ];
  try {
    const job = await queue.add("t", {}, { deduplication: { id: "d" }, removeOnComplete: true });
    assert.equal(await job.waitUntilFinished(events, 20_000), "[object Object]");
  } finally {
    await Promise.all([queue.close(), events.close(), worker.close()]);
  }
}

test("the connections of ackline/bullmq", { timeout: 90_000 }, async (t) => {
  const scene = new Scene(t);

  await t.test("a login and a database, over TCP or a socket", async () => {
    const path = `${scene.folder}/a socket`;
    const { client, port, url } = await scene.redis(undefined, "--unixsocket", path);
    const login = { username: "sh:op", password: " p@ss/word ", db: 2 };
    await client.sendCommand(["ACL", "SETUSER", login.username, "on", `>${login.password}`, "~ackline:*", "+@all"]);
    await client.sendCommand(["ACL", "SETUSER", "default", "off"]);
    for (const place of [{ port: String(port) }, { path }, { url }]) await assertRuns({ ...place, ...login });
    assert.match(await client.info("keyspace"), /^# Keyspace\r\ndb2:[^\n]*\n$/);

    const worker = new Worker("q", String, { connection: { port, ...login, password: "a-wrong-one" } });
    const [[error]] = await next(worker, "error");
    worker.on("error", () => {});
    assert.doesNotMatch(error.message, /a-wrong-one/);
    await worker.close(true);
  });

  await t.test("TLS with certificates as text", async () => {
    const [authority, own] = [certify(scene, "authority"), certify(scene, "client")];
    const [{ cert, key }, port] = [certify(scene, "redis.test", authority), await freePort()];
    const files = ["--tls-cert-file", cert, "--tls-key-file", key, "--tls-ca-cert-file", own.cert];
    await scene.redis(undefined, "--tls-port", port, ...files);
    const tls = {
      ca: [readFileSync(authority.cert)],
      cert: readFileSync(own.cert),
      key: readFileSync(own.key, "utf8"),
    };
    await assertRuns({ host: "127.0.0.1", port, tls: { ...tls, servername: "redis.test" } });
  });

  await t.test("a cluster", async (t) => {
    const [{ url, port }] = await scene.cluster();
    await assertRuns({ url });
    await t.test("as a client of ioredis", { skip }, () =>
      assertRuns(scene.keep(new Ioredis.Cluster([{ host: "127.0.0.1", port }]))),
    );
  });

  await t.test("Sentinel", { skip }, async () => {
    const [primary, config, port] = [await scene.redis(), scene.path(), await freePort()];
    writeFileSync(config, `bind 127.0.0.1\nport ${port}\nsentinel monitor jobs 127.0.0.1 ${primary.port} 1\n`);
    const sentinel = scene.spawn(process.env.REDIS_PROGRAM, [config, "--sentinel"]);
    await until(() => sentinel.output.includes("+monitor"));
    await assertRuns({ sentinels: [{ host: "127.0.0.1", port }], name: "jobs" });
  });
});
