const assert = require("node:assert/strict");
const { spawnSync } = require("node:child_process");
const { copyFileSync, cpSync, rmSync, symlinkSync, writeFileSync } = require("node:fs");
const { join } = require("node:path");
const { test } = require("node:test");
const { Scene } = require("./support.js");

const built = join(__dirname, "../../../target/node");

const PRODUCE = `
  connectRedis(nodeRedis).then(async (redis) => {
    const { output } = await new Queue("q", redis).enqueueAndWait("welcome", { to: "a" }, { wait: { timeout: 20000 } });
    console.log(JSON.stringify(output));
    await redis.quit();
  });`;

const FILES = {
  "package.json": "{}",
  "worker.cjs": `new (require("ackline").App)().handle("welcome", () => ({ sent: true })).run();`,
  "producer.cjs": `const { connectRedis, Queue } = require("ackline"); const nodeRedis = require("redis"); ${PRODUCE}`,
  "producer.mjs": `import { connectRedis, Queue } from "ackline"; import * as nodeRedis from "redis"; ${PRODUCE}`,
  "bullmq.mjs": `
    import { Queue, QueueEvents, Worker } from "ackline/bullmq";
    const options = { connection: { url: process.argv[2] } };
    const worker = new Worker("q", async (job) => job.data.to, options);
    const [queue, events] = [new Queue("q", options), new QueueEvents("q", options)];
    console.log(await (await queue.add("welcome", { to: "ada" })).waitUntilFinished(events));
    await Promise.all([worker.close(), queue.close(), events.close()]);`,
  "both.mjs": `
    import assert from "node:assert/strict";
    import { createRequire } from "node:module";
    for (const name of ["ackline", "ackline/testing", "ackline/bullmq"]) {
      const imported = await import(name);
      for (const [key, value] of Object.entries(createRequire(import.meta.url)(name))) {
        assert.equal(imported[key], value);
        console.log(key);
      }
    }`,
};

test("installed outside the checkout", { timeout: 90_000 }, async (t) => {
  const scene = new Scene(t);
  const inside = (...names) => join(scene.folder, ...names);
  const env = { ...process.env, NODE_PATH: "", ACKLINE_BINARY: "", GZIP_LEVEL: "1" };
  const run = (program, ...args) => {
    const { status, stdout, stderr } = spawnSync(program, args, { cwd: scene.folder, env, encoding: "utf8" });
    assert.equal(status, 0, stdout + stderr);
    return stdout;
  };

  for (const [name, text] of Object.entries(FILES)) writeFileSync(inside(name), text);
  copyFileSync(join(__dirname, "../example/worker.mjs"), inside("worker.mjs"));
  const binaryPackage = run(join(__dirname, "../pack-binary"), process.env.ACKLINE_BINARY, scene.folder).trim();
  run("npm", "install", "--offline", "--no-audit", "--no-fund", join(built, "ackline.tgz"), binaryPackage);
  for (const name of ["redis", "@redis", "cluster-key-slot", "generic-pool", "yallist"]) {
    cpSync(join("/usr/share/nodejs", name), inside("node_modules", name), { recursive: true, dereference: true });
  }

  for (const extension of ["mjs", "cjs"]) {
    await t.test(`a job runs from .${extension} files`, async (t) => {
      const own = new Scene(t);
      const { url } = await own.redis();
      own.worker(url, inside(`worker.${extension}`));
      const producer = own.spawn(process.execPath, [inside(`producer.${extension}`)], { ...env, ACKLINE_REDIS: url });
      await producer.ended;
      assert.equal(producer.output, '{"sent":true}\n');
    });
  }

  await t.test("the platform's package brings the binary, for the library and as a command", async (t) => {
    const own = new Scene(t);
    const { url } = await own.redis();
    const program = own.spawn(process.execPath, [inside("bullmq.mjs"), url], { ...env, ACKLINE_LOG: "off" });
    assert.deepEqual([await program.ended, program.output], [0, "ada\n"]);

    const { name, version } = require(
      inside("node_modules/@ackline", `${process.platform}-${process.arch}`, "package.json"),
    );
    assert.equal(require(inside("node_modules/ackline/package.json")).optionalDependencies[name], version);
    assert.equal(run("npx", "--offline", "ackline", "--version"), `ackline ${version}\n`);
    assert.match(run("npx", "--offline", "ackline-bullmq", "--help"), /Usage: ackline-bullmq move/);
  });

  await t.test("without that package, the command takes the binary on the PATH, and never itself", () => {
    rmSync(inside("node_modules/@ackline"), { recursive: true });
    symlinkSync(process.execPath, inside("node"));
    const options = { env: { PATH: `${inside("node_modules/.bin")}:${scene.folder}` }, encoding: "utf8" };
    const launch = () => spawnSync(inside("node_modules/.bin/ackline"), ["--version"], options);
    assert.match(launch().stderr, /Install the package @ackline\//);
    symlinkSync(process.env.ACKLINE_BINARY, inside("ackline"));
    assert.match(launch().stdout, /^ackline \d/);
  });

  await t.test("import and require give the same classes", () => {
    assert.match(run(process.execPath, "both.mjs"), /PermanentError.*TestKit.*UnrecoverableError/s);
  });

  await t.test("declared job types are checked", () => {
    for (const name of ["types.mts", "types.cts"]) copyFileSync(join(__dirname, "types.mts"), inside(name));
    for (const name of ["@types/pg", "pg-protocol", "pg-types"]) {
      cpSync(join(built, "drivers", name), inside("node_modules", name), { recursive: true, dereference: true });
    }
    const tsc = join(built, "typescript/lib/node_modules/typescript/bin/tsc");
    const flags = ["--strict", "--noEmit", "--skipLibCheck", "--module", "node16", "--lib", "es2022"];
    const types = ["--typeRoots", join(built, "types"), "--types", "node"];
    assert.equal(run(process.execPath, tsc, ...flags, ...types, "types.mts", "types.cts"), "");
  });
});
