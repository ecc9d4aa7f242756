const { execFileSync, spawn } = require("node:child_process");
const { randomUUID } = require("node:crypto");
const { once } = require("node:events");
const { existsSync, mkdtempSync, readdirSync, readFileSync, rmSync } = require("node:fs");
const { createServer } = require("node:net");
const { tmpdir } = require("node:os");
const { join } = require("node:path");
const { setTimeout: sleep } = require("node:timers/promises");
const { createClient } = require("redis");

const { ACKLINE_BINARY, REDIS_PROGRAM } = process.env;
// The workers that run inside a test would log each job that it makes fail.
const QUIET = { ACKLINE_LOG: "off" };

// Debian has only node-redis 4. CLIENT_MODULES names another folder of modules, with later versions or with ioredis.
const LIBRARIES = ["redis", "ioredis"].map((name) => {
  const path = join(process.env.CLIENT_MODULES ?? "/usr/share/nodejs", name);
  return [name, existsSync(path) ? require(path) : undefined];
});

/** Starts processes and clients for a test, and ends them after it, the latest first. */
class Scene {
  folder = mkdtempSync(join(tmpdir(), "ackline-node-"));
  #clients = new Set();
  #cleanups = [() => rmSync(this.folder, { recursive: true, force: true })];

  constructor(t) {
    t.after(async () => {
      for (const cleanup of this.#cleanups.reverse()) await cleanup();
    });
  }

  after(cleanup) {
    this.#cleanups.push(cleanup);
  }

  /** Starts a worker in this process. */
  async start(app, options) {
    const worker = await withVariables(QUIET, () => app.start({ grace: 2000, ...options }));
    this.after(() => worker.close());
    return worker;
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
    return this.keep(client);
  }

  keep(client) {
    this.#clients.add(client);
    this.#cleanups.push(() => this.close(client));
    return client;
  }

  async close(client) {
    if (this.#clients.delete(client)) await (client.destroy ?? client.disconnect).call(client);
  }

  async redis(port, ...args) {
    port ??= await freePort();
    const server = this.spawn(REDIS_PROGRAM, ["--port", port, "--bind", "127.0.0.1", "--save", "", ...args]);
    await until(() => server.output.includes("Ready to accept"));
    const url = `redis://127.0.0.1:${port}`;
    return { server, port, url, client: await this.connect(createClient({ url })) };
  }

  /** Two nodes. The queue `b` is on the first, and `a` on the second. */
  async cluster() {
    const nodes = [];
    for (const [first, last] of [
      ["0", "8191"],
      ["8192", "16383"],
    ]) {
      const bus = String(await freePort());
      const flags = ["--cluster-enabled", "yes", "--cluster-port", bus, "--cluster-config-file", this.path()];
      const node = await this.redis(undefined, ...flags);
      await node.client.sendCommand(["CLUSTER", "ADDSLOTSRANGE", first, last]);
      await nodes[0]?.client.sendCommand(["CLUSTER", "MEET", "127.0.0.1", String(node.port), bus]);
      nodes.push(node);
    }
    for (const { client } of nodes) {
      await until(async () => (await client.sendCommand(["CLUSTER", "INFO"])).includes("cluster_state:ok"));
    }
    return nodes;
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

/** Makes a certificate that covers only this name. Without a signer, it signs itself. */
function certify(scene, name, signer) {
  const [cert, key] = [scene.path(), scene.path()];
  const request = `req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1 -subj /CN=${name}`.split(" ");
  const leaf = `-addext basicConstraints=CA:FALSE -addext subjectAltName=DNS:${name}`;
  const signing = signer ? ["-CA", signer.cert, "-CAkey", signer.key, ...leaf.split(" ")] : [];
  execFileSync("openssl", [...request, ...signing, "-out", cert, "-keyout", key], { stdio: "ignore" });
  return { cert, key };
}

function deferred() {
  const result = {};
  result.promise = new Promise((resolve) => Object.assign(result, { resolve }));
  return result;
}

/** All that an async iterable gives, or one member of each. */
async function collect(items, member) {
  const all = [];
  for await (const item of items) all.push(member ? item[member] : item);
  return all;
}

/** The ids of a process's live children, or without one, of all live processes. */
function children(parent) {
  return readdirSync("/proc").flatMap((pid) => {
    try {
      const [, state, own] = /.*\) (\S) (\d+)/s.exec(readFileSync(`/proc/${pid}/stat`, "utf8"));
      return state !== "Z" && (parent === undefined || Number(own) === parent) ? [Number(pid)] : [];
    } catch {
      return [];
    }
  });
}

async function withVariables(variables, work) {
  const before = { ...process.env };
  Object.assign(process.env, variables);
  try {
    return await work();
  } finally {
    for (const name of Object.keys(variables)) {
      if (name in before) process.env[name] = before[name];
      else delete process.env[name];
    }
  }
}

module.exports = { LIBRARIES, Scene, certify, children, collect, deferred, freePort, until, withVariables };
