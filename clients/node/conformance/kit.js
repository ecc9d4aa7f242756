const { createInterface } = require("node:readline");
const { Queue } = require("ackline");
const { TestKit } = require("ackline/testing");
const { app } = require("./app.js");
const { parse, serialize, toPrinted } = require("./printing.js");

// Stdout is for the answers, and a handler may print.
console.log = console.error;

let kit;
let queue;
/** The state after each job's latest run. */
let states;

function record(runs) {
  for (const { id, state } of runs) states.set(id, state);
}

const actions = {
  reset({ crash_at }) {
    kit?.close();
    kit = new TestKit(app, { crashAt: crash_at ?? undefined });
    queue = new Queue("default", kit.redis);
    states = new Map();
  },
  add: ({ type, payload, id, max_attempts, tags }) =>
    queue.enqueue(type, payload, { id, tags, maxAttempts: max_attempts }),
  signal: ({ job, name, payload, id }) => queue.signal(job, name, payload, { id }),
  async cancel({ job }) {
    const runs = await kit.cancel("default", job);
    states.delete(job);
    record(runs);
  },
  async finish({ job }) {
    record(await kit.drain());
    return states.get(job) === "suspended" ? { state: "suspended" } : toPrinted(await queue.wait(job));
  },
  replay: ({ path }) => kit.replay(path),
};

async function main() {
  for await (const line of createInterface(process.stdin)) {
    let answer;
    try {
      const request = parse(line);
      answer = { value: (await actions[request.action](request)) ?? null };
    } catch (error) {
      answer = { error: error.message };
    }
    process.stdout.write(`${serialize(answer, "answer")}\n`);
  }
}

main();
