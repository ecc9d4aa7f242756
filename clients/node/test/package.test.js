const assert = require("node:assert/strict");
const { spawnSync } = require("node:child_process");
const { copyFileSync, cpSync, writeFileSync } = require("node:fs");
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
  "both.mjs": `
    import assert from "node:assert/strict";
    import { createRequire } from "node:module";
    for (const name of ["ackline", "ackline/testing"]) {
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
  const env = { ...process.env, NODE_PATH: "" };
  const run = (program, ...args) => {
    const { status, stdout, stderr } = spawnSync(program, args, { cwd: scene.folder, env, encoding: "utf8" });
    assert.equal(status, 0, stdout + stderr);
    return stdout;
  };

  for (const [name, text] of Object.entries(FILES)) writeFileSync(inside(name), text);
  copyFileSync(join(__dirname, "../example/worker.mjs"), inside("worker.mjs"));
  run("npm", "install", "--offline", "--no-audit", "--no-fund", join(built, "ackline.tgz"));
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

  await t.test("import and require give the same classes", () => {
    assert.match(run(process.execPath, "both.mjs"), /PermanentError.*TestKit/s);
  });

  await t.test("declared job types are checked", () => {
    for (const name of ["types.mts", "types.cts"]) copyFileSync(join(__dirname, "types.mts"), inside(name));
    const tsc = join(built, "typescript/lib/node_modules/typescript/bin/tsc");
    const flags = ["--strict", "--noEmit", "--skipLibCheck", "--module", "node16", "--lib", "es2022"];
    const types = ["--typeRoots", join(built, "types"), "--types", "node"];
    assert.equal(run(process.execPath, tsc, ...flags, ...types, "types.mts", "types.cts"), "");
  });
});
