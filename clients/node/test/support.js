const { spawn } = require("node:child_process");
const { randomUUID } = require("node:crypto");
const { once } = require("node:events");
const { mkdtempSync, rmSync } = require("node:fs");
const { createServer } = require("node:net");
const { tmpdir } = require("node:os");
const { join } = require("node:path");
const { setTimeout: sleep } = require("node:timers/promises");
const { createClient } = require("redis");

const { ACKLINE_BINARY, REDIS_PROGRAM } = process.env;

/** Starts processes and clients for a test, and ends them after it, the latest first. */
class Scene {
  folder = mkdtempSync(join(tmpdir(), "ackline-node-"));
  #cleanups = [() => rmSync(this.folder, { recursive: true, force: true })];

  constructor(t) {
    t.after(async () => {
      for (const cleanup of this.#cleanups.reverse()) await cleanup();
    });
  }

  spawn(program, args, env = {}) {
    const child = spawn(program, args, { cwd: this.folder, env: { ...process.env, ...env } });
    child.output = "";
    for (const stream of [child.stdout, child.stderr]) {
      stream.setEncoding("utf8").on("data", (text) => {
        child.output += text;
      });
    }
    child.ended = once(child, "close").then(([code]) => code);
    this.#cleanups.push(() => child.kill("SIGKILL") && child.ended);
    return child;
  }

  async connect(client) {
    await client.on("error", () => {}).connect();
    this.#cleanups.push(() => client.disconnect());
    return client;
  }

  async redis(port, ...args) {
    port ??= await freePort();
    const server = this.spawn(REDIS_PROGRAM, ["--port", port, "--bind", "127.0.0.1", "--save", "", ...args]);
    await until(() => server.output.includes("Ready to accept"));
    const url = `redis://127.0.0.1:${port}`;
    return { server, port, url, client: await this.connect(createClient({ url })) };
  }

  worker(url, program, ...flags) {
    const args = ["worker", "--redis", url, "--queue", "q", ...flags, "--pool", "--", process.execPath, program];
    return this.spawn(ACKLINE_BINARY, args);
  }

  path() {
    return join(this.folder, randomUUID());
  }
}

async function freePort() {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const { port } = server.address();
  await once(server.close(), "close");
  return port;
}

async function until(condition) {
  const deadline = Date.now() + 20_000;
  while (!(await condition())) {
    if (Date.now() > deadline) throw new Error(`Timed out waiting for ${condition}`);
    await sleep(20);
  }
}

module.exports = { Scene, freePort, until };
