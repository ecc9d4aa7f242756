const assert = require("node:assert/strict");
const { spawn } = require("node:child_process");
const { once } = require("node:events");
const { mkdirSync } = require("node:fs");
const { join } = require("node:path");
const { test } = require("node:test");
const { promisify } = require("node:util");
const { App, Queue, WaitTimeoutError } = require("ackline");
const { TestKit } = require("ackline/testing");
const mysql = require("mysql");
const pg = require("pg");
const { freePort, Scene, until, withVariables } = require("./support.js");

const { ACKLINE_BINARY } = process.env;
const SOON = { timeout: 20_000 };
const TEXT = "é 日本語 🦀 \\ ' ? $1";

/** Starts a database with the outbox's table, and returns its URL. */
async function startDatabase(scene, kind) {
  const [folder, port] = [scene.path(), await freePort()];
  mkdirSync(folder);
  const server = spawn(join(__dirname, "../../../scripts/run-database"), [kind, folder, port], { stdio: "ignore" });
  const ended = once(server, "close");
  scene.after(() => server.kill("SIGQUIT") && ended);
  const url = `${kind}://app:s3cret-of-app@127.0.0.1:${port}/shop`;
  await until(async () => (await scene.spawn(ACKLINE_BINARY, ["outbox", "install", "--database", url]).ended) === 0);
  return url;
}

/** Starts Redis, a relay and a worker whose jobs return what they were given. */
async function startJobs(scene, database) {
  const redis = await scene.redis();
  scene.spawn(ACKLINE_BINARY, ["outbox", "run", "--database", database, "--redis", redis.url]);
  const echo = (payload, { type, key, meta }) => (Buffer.isBuffer(payload) ? payload : { type, key, meta, payload });
  const app = new App().handle("*", echo);
  await withVariables({ ACKLINE_REDIS: redis.url }, () => scene.start(app, { queues: { q: 4 } }));
  return new Queue("q", redis.client);
}

async function assertUnchanged(queue, connection) {
  for (const text of [TEXT, "plain \\ ' \" ? $1"]) {
    const options = { key: text, meta: { [text]: `${text}\0` } };
    const ticket = await queue.enqueueIn(connection, text, { text }, { ...options, id: text });
    const { id, output } = await queue.wait(ticket, SOON);
    assert.deepEqual([id, output], [text, { ...options, type: text, payload: { text } }]);
  }
  for (const bytes of [Buffer.from(Array.from({ length: 256 }, (_, i) => i)), Buffer.from("a\0b"), Buffer.from("ab")]) {
    assert.deepEqual((await queue.wait(await queue.enqueueIn(connection, "t", bytes), SOON)).output, bytes);
  }
}

/** A connection that keeps each row, by its columns. */
function recording(placeholders = "?") {
  const [rows, statements] = [[], []];
  function run(sql, values) {
    const columns = /\((.*?)\)/.exec(sql)[1].split(", ");
    statements.push(sql);
    rows.push(Object.fromEntries(columns.map((column, index) => [column, values[index]])));
  }
  return { placeholders, run, rows, statements };
}

test("the outbox on Postgres", { timeout: 90_000 }, async (t) => {
  const scene = new Scene(t);
  const url = await startDatabase(scene, "postgres");
  const pool = new pg.Pool({ connectionString: url });
  const client = await pool.connect();
  scene.after(() => {
    client.release();
    return pool.end();
  });
  const count = async () => Number((await pool.query("SELECT count(*) FROM ackline_outbox")).rows[0].count);

  const early = [];
  await t.test("a row is written while Redis is down, and without a client", async () => {
    const { server, client: lost } = await scene.redis();
    server.kill("SIGKILL");
    await until(() => !lost.isReady);
    for (const redis of [lost, null]) early.push(await new Queue("q", redis).enqueueIn(client, "t", early.length));
    assert.equal(await count(), 2);
  });

  await t.test("a pool is refused, and the database's error is the caller's", async () => {
    const queue = new Queue("q", null);
    await assert.rejects(queue.enqueueIn(pool, "t", 1), /outside your transaction/);
    assert.throws(() => queue.enqueueInSync(client, "t", 1), /await enqueueIn/);
    await client.query("BEGIN READ ONLY");
    await assert.rejects(queue.enqueueIn(client, "t", 1), { code: "25006" });
    await client.query("ROLLBACK");
    assert.equal(await count(), 2);
  });

  const queue = await startJobs(scene, url);

  await t.test("the rows that have waited become jobs", async () => {
    for (const [index, ticket] of early.entries()) assert.equal((await queue.wait(ticket, SOON)).output.payload, index);
    assert.equal(early.length, 2);
  });

  await t.test("a job exists only if its transaction commits", async () => {
    await client.query("BEGIN");
    const dropped = await queue.enqueueIn(client, "t", "dropped");
    await client.query("ROLLBACK");
    await client.query("BEGIN");
    const kept = await queue.enqueueIn(client, "t", "kept");
    await assert.rejects(queue.wait(kept, { timeout: 100 }), WaitTimeoutError);
    await client.query("COMMIT");
    const { id, output } = await queue.wait(kept.id, SOON);
    assert.deepEqual([id, output.payload], [kept.id, "kept"]);
    await assert.rejects(queue.wait(dropped, { timeout: 100 }), { name: "WaitTimeoutError", id: dropped.id });
  });

  await t.test("a ticket gives an earlier job's outcome only to a duplicate", async () => {
    await queue.wait(await queue.enqueue("t", "first", { id: "again", dedupTtl: 0 }), SOON);
    await client.query("BEGIN");
    const ticket = JSON.parse(JSON.stringify(await queue.enqueueIn(client, "t", "second", { id: "again" })));
    await assert.rejects(queue.wait(ticket, { timeout: 100 }), { name: "WaitTimeoutError", id: "again" });
    await client.query("COMMIT");
    const duplicate = await queue.enqueueIn(client, "t", "third", { id: "again" });
    for (const each of [ticket, ticket, duplicate]) {
      assert.equal((await queue.wait(each, SOON)).output.payload, "second");
    }
    assert.equal((await queue.wait(await queue.enqueueIn(client, "other", 1, { id: "again" }), SOON)).state, "dead");
  });

  await t.test("the connection's character set changes no job", async () => {
    await client.query("SET client_encoding = LATIN1");
    await assertUnchanged(queue, client);
  });
});

test("the outbox on MariaDB, through a function and a connection in Latin-1", { timeout: 90_000 }, async (t) => {
  const scene = new Scene(t);
  const url = await startDatabase(scene, "mysql");
  const client = mysql.createConnection(`${url}?charset=latin1_swedish_ci`);
  scene.after(() => client.destroy());
  const run = promisify(client.query).bind(client);
  const queue = await startJobs(scene, url);

  await assert.rejects(queue.enqueueIn(client, "t", 1), /Expected a client of node-postgres, or/);
  await run("BEGIN");
  const dropped = await queue.enqueueIn({ placeholders: "?", run }, "t", 1);
  await run("ROLLBACK");
  await assertUnchanged(queue, { placeholders: "?", run });
  await assert.rejects(queue.wait(dropped, { timeout: 100 }), WaitTimeoutError);
});

test("a row's text is ASCII, and has the queue's defaults and what its middleware adds", async () => {
  const connection = recording("$1");
  const queue = new Queue("q", null, { defaults: { maxAttempts: 3, dedupTtl: 0 } }).use((job) => ({
    ...job,
    key: "é",
  }));
  const { id } = await queue.enqueueIn(connection, "t", { n: 1 });
  const { replyTo } = await queue.enqueueIn(connection, "🦀", "é", { id: "own" });
  const [plain, other] = connection.rows;
  assert.equal(
    connection.statements[0],
    "INSERT INTO ackline_outbox (queue, type, payload, fields) VALUES ($1, $2, $3, $4)",
  );
  const fields = `{"max_attempts":"3","key":"\\u00e9","id":"${id}"}`;
  assert.deepEqual(plain, { queue: "q", type: "t", payload: '{"n":1}', fields });
  assert.deepEqual(other, { queue: "q", payload_bytes: Buffer.from('"é"'), fields: other.fields });
  assert.match(other.fields, /^{"type":"\\ud83e\\udd80",/);
  assert.deepEqual(
    [JSON.parse(other.fields).reply_to, JSON.parse(other.fields)["ackline.dedup_ttl"]],
    [replyTo, "0ms"],
  );
});

test("a job or a connection that is not valid writes no row", async () => {
  const [queue, connection] = [new Queue("q", null), recording()];
  await assert.rejects(queue.enqueueIn(connection, "t", new Date()), /JSON cannot carry/);
  await assert.rejects(queue.enqueueIn(connection, "t", 1, { attempts: 1 }), /Unknown option/);
  await assert.rejects(queue.enqueueIn(connection, "t", 1, { replace: true }), /needs an id/);
  const meta = Object.fromEntries(Array.from({ length: 998 }, (_, index) => [`m${index}`, ""]));
  await assert.rejects(queue.enqueueIn(connection, "t", 1, { meta }), /at most 1000 fields/);
  for (const wrong of [undefined, connection.run, { ...connection, placeholders: "%s" }]) {
    await assert.rejects(queue.enqueueIn(wrong, "t", 1), /Expected a client/);
  }
  await assert.rejects(queue.enqueueIn({ placeholders: "?" }, "t", 1), /run must be a function/);
  assert.deepEqual(connection.rows, []);
});

test("a statement that starts only when it is awaited is run", async () => {
  const connection = recording();
  // biome-ignore lint/suspicious/noThenProperty: Knex and Prisma return such objects.
  const run = (sql, values) => ({ then: (resolve) => resolve(connection.run(sql, values)) });
  await new Queue("q", null).enqueueIn({ placeholders: "?", run }, "t", 1);
  assert.equal(connection.rows.length, 1);
});

test("enqueueInSync has written the row or thrown when it returns", () => {
  const [queue, connection] = [new Queue("q", null), recording()];
  const { id } = queue.enqueueInSync(connection, "t", 1);
  assert.equal(JSON.parse(connection.rows[0].fields).id, id);
  const through = (run) => () => queue.enqueueInSync({ placeholders: "?", run }, "t", 1);
  const fail = () => assert.fail("the disk is full");
  assert.throws(through(fail), /the disk is full/);
  assert.throws(
    through(async () => fail()),
    /await enqueueIn/,
  );
});

test("a queue without a client refuses at once whatever needs Redis", async () => {
  const queue = new Queue("q", null);
  const calls = [queue.enqueue("t", 1), queue.enqueueMany([{ type: "t", payload: 1 }]), queue.enqueueAndWait("t", 1)];
  calls.push(queue.wait("id"), queue.signal("id", "go"));
  await Promise.all(calls.map((call) => assert.rejects(call, { name: "TypeError", message: /no Redis client/ })));
  assert.throws(() => new Queue("q"), /Expected a client/);
});

test("the kit records the job and writes no row", async () => {
  const kit = new TestKit(new App().handle("t", (n) => n * 2));
  const [queue, connection] = [new Queue("q", kit.redis), recording()];
  const tickets = [await queue.enqueueIn(connection, "t", 1), queue.enqueueInSync(connection, "t", 2, { id: "own" })];
  const recorded = kit.enqueued.map(({ id, payload }) => [id, payload]);
  assert.deepEqual(recorded, [
    [tickets[0].id, 1],
    ["own", 2],
  ]);
  assert.deepEqual([(await queue.wait(tickets[0])).output, (await queue.wait(tickets[1])).output], [2, 4]);
  const both = await queue.enqueueIn(connection, "t", 3, { id: "both", replyTo: "mine" });
  assert.equal(kit.enqueued[0].fields.reply_to, "mine");
  await assert.rejects(queue.wait(both), /read its outcome from that stream/);
  await assert.rejects(queue.enqueueIn(new pg.Pool(), "t", 1), /outside your transaction/);
  assert.deepEqual(connection.rows, []);
});
