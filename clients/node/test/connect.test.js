const assert = require("node:assert/strict");
const { once } = require("node:events");
const { writeFileSync } = require("node:fs");
const { test } = require("node:test");
const { inspect } = require("node:util");
const { connectRedis, Queue } = require("ackline");
const { certify, freePort, LIBRARIES, Scene, until, withVariables } = require("./support.js");

const timeout = 90_000;

for (const [name, library] of LIBRARIES) {
  test(`connectRedis, with ${name}`, { timeout, skip: !library && "it is not installed" }, async (t) => {
    const scene = new Scene(t);
    const { client: admin, port, url } = await scene.redis(undefined, "--unixsocket", `${scene.folder}/socket`);
    const connect = async (variables) => scene.keep(await withVariables(variables, () => connectRedis(library)));
    const enqueue = (client, queue = "q") => new Queue(queue, client).enqueue("t", null);
    const hasSentinel = Boolean(library.createSentinel ?? library.Cluster);

    async function assertReaches(variables, server = admin) {
      const id = await enqueue(await connect(variables));
      assert.equal((await server.xRange("ackline:{q}", id, id)).length, 1);
    }

    await t.test("the database, the user and the socket come from the URL", async (t) => {
      await admin.sendCommand(["ACL", "SETUSER", "shop", "on", ">p@ss", "~ackline:*", "+xadd", "+select"]);
      await admin.select(3);
      t.after(() => admin.select(0));
      for (const form of [
        ` "redis://shop:p%40ss@127.0.0.1:${port}/3" `,
        `valkey://127.0.0.1:${port}?db=3&username=shop&password=p%40ss`,
        `unix://${scene.folder}/socket?db=3&user=shop&pass=p%40ss`,
      ]) {
        await assertReaches({ ACKLINE_REDIS: form });
      }
    });

    await t.test("an unknown parameter gets a warning", async () => {
      const warning = once(process, "warning");
      await assertReaches({ ACKLINE_REDIS: `${url}?pool_size=5` });
      assert.match((await warning)[0].message, /"pool_size" of the Redis URL/);
    });

    await t.test("a connection that is made again has the file's new password", async () => {
      const file = scene.path();
      writeFileSync(file, "first\n");
      await admin.sendCommand(["ACL", "SETUSER", "rotating", "on", ">first", "~*", "+@all"]);
      const variables = { ACKLINE_REDIS: `redis://rotating@127.0.0.1:${port}`, ACKLINE_REDIS_PASSWORD_FILE: file };
      const client = (await connect(variables)).on("error", () => {});
      writeFileSync(file, "second\r\n");
      await admin.sendCommand(["ACL", "SETUSER", "rotating", "resetpass", ">second"]);
      let isReady = false;
      client.once("ready", () => {
        isReady = true;
      });
      await admin.sendCommand(["CLIENT", "KILL", "USER", "rotating"]);
      await until(() => isReady);
      await enqueue(client, "rotated");
      assert.equal(await admin.xLen("ackline:{rotated}"), 1);
    });

    await t.test("what cannot work is an error, which never holds the password", async () => {
      const locked = await scene.redis();
      await locked.client.configSet("requirepass", "right");
      const gone = await scene.redis();
      gone.server.kill("SIGKILL");
      await gone.server.ended;
      for (const [variables, message] of [
        [{ ACKLINE_REDIS: locked.url }, /NOAUTH/],
        [{ ACKLINE_REDIS: locked.url, ACKLINE_REDIS_PASSWORD: "hunter2" }, /WRONGPASS/],
        [{ ACKLINE_REDIS: gone.url, ACKLINE_REDIS_PASSWORD: "hunter2" }, /ECONNREFUSED/],
        [{ ACKLINE_REDIS: `${url}/99` }, /out of range/],
        [{ ACKLINE_REDIS: `${url}/1?db=2&password=hunter2` }, /different databases/],
        [{ ACKLINE_REDIS: `${url}?ssl=hunter2` }, /"ssl" is not valid/],
        [{ ACKLINE_REDIS: "redis://:hunter2" }, /host or a port/],
        [{ ACKLINE_REDIS: `${gone.url},127.0.0.1:${port}` }, /cluster support disabled/],
        [{ ACKLINE_REDIS: "hunter2" }, /scheme/],
        [{ ACKLINE_REDIS: `redis://hunter2@127.0.0.1:${port}` }, /no password/],
        [{ ACKLINE_REDIS: `redis+sentinel://127.0.0.1:${port}` }, /name is missing/],
        [{ ACKLINE_REDIS: url, ACKLINE_REDIS_INSECURE: "true" }, /must start with rediss/],
      ]) {
        const error = await connect(variables).then(assert.fail, (error) => error);
        assert.match(error.message, message);
        assert.doesNotMatch(inspect(error, { depth: null }), /hunter2/);
      }
      await assert.rejects(connectRedis(admin), /Expected the module/);
    });

    await t.test("TLS checks the server, and shows the client's certificate", async () => {
      const [authority, own, other] = ["authority", "server", "client"].map((name) => certify(scene, name));
      const serve = async ({ cert, key }) => {
        const port = await freePort();
        const files = ["--tls-cert-file", cert, "--tls-key-file", key, "--tls-ca-cert-file", other.cert];
        return [`rediss://127.0.0.1:${port}`, (await scene.redis(undefined, "--tls-port", port, ...files)).client];
      };
      const [secure, server] = await serve(certify(scene, "redis.test", authority));
      const base = {
        ACKLINE_REDIS: secure,
        ACKLINE_REDIS_CERT_FILE: other.cert,
        ACKLINE_REDIS_KEY_FILE: other.key,
      };
      const trusting = { ...base, ACKLINE_REDIS_CA_FILE: authority.cert };

      await assertReaches({ ...trusting, ACKLINE_REDIS_TLS_SERVER_NAME: "redis.test" }, server);
      await assertReaches({ ...base, ACKLINE_REDIS_INSECURE: "true" }, server);
      await assert.rejects(connect(base), /certificate/);
      await assert.rejects(connect(trusting), /does not match/);
      await assert.rejects(connect({ ACKLINE_REDIS: `${secure}#insecure` }), /Cannot connect/);

      const [pinned, selfSigned] = await serve(own);
      await assertReaches({ ...base, ACKLINE_REDIS: pinned, ACKLINE_REDIS_CA_FILE: own.cert }, selfSigned);
    });

    await t.test("a cluster is found from one host, or from several of which one is down", async () => {
      const nodes = await scene.cluster();
      const gone = await scene.redis();
      gone.server.kill("SIGKILL");
      await gone.server.ended;
      for (const { client } of nodes) await client.configSet("requirepass", "right");
      for (const form of [nodes[0].url, `${gone.url},127.0.0.1:${nodes[1].port}`]) {
        const client = await connect({ ACKLINE_REDIS: form, ACKLINE_REDIS_PASSWORD: "right" });
        for (const queue of ["b", "a"]) await enqueue(client, queue);
      }
      assert.deepEqual([await nodes[0].client.xLen("ackline:{b}"), await nodes[1].client.xLen("ackline:{a}")], [2, 2]);
    });

    await t.test("Sentinel is refused if the library lacks it", { skip: hasSentinel && "it has it" }, async () => {
      await assert.rejects(connect({ ACKLINE_REDIS: `redis+sentinel://127.0.0.1:${port}/a` }), /node-redis 5 or later/);
    });

    await t.test(
      "Sentinel names the primary, and has its own login",
      { skip: !hasSentinel && "it needs node-redis 5" },
      async () => {
        const primary = await scene.redis();
        await primary.client.configSet("requirepass", "right");
        const [config, sentinel] = [scene.path(), await freePort()];
        const watching = `sentinel monitor jobs 127.0.0.1 ${primary.port} 1\nsentinel auth-pass jobs right`;
        writeFileSync(config, `bind 127.0.0.1\nport ${sentinel}\nrequirepass own\n${watching}\n`);
        const server = scene.spawn(process.env.REDIS_PROGRAM, [config, "--sentinel"]);
        await until(() => server.output.includes("+monitor"));
        await primary.client.select(2);
        const logins = { ACKLINE_REDIS_PASSWORD: "right", ACKLINE_SENTINEL_PASSWORD: "own" };
        await assertReaches(
          { ACKLINE_REDIS: `redis+sentinel://127.0.0.1:${sentinel}/jobs/2`, ...logins },
          primary.client,
        );
      },
    );
  });
}
