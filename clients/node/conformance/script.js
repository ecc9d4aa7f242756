// Interprets the scripts of clients/conformance/README.md.
const { appendFileSync, readFileSync } = require("node:fs");
const { setTimeout: pause } = require("node:timers/promises");
const { ChildFailedError } = require("ackline");

class Declined extends Error {
  constructor(message, code) {
    super(message);
    this.code = code;
  }
}

const milliseconds = (seconds) => (typeof seconds === "number" ? seconds * 1000 : undefined);

function runScript({ ops, file }, { workflow, idempotencyKey }) {
  const note = (text) => appendFileSync(file, `${text}\n`);
  const timesNoted = (text) =>
    readFileSync(file, "utf8")
      .split("\n")
      .filter((line) => line === text).length;
  // biome-ignore lint/suspicious/noThenProperty: the cases name it so, and a list does not make a thenable.
  const andThen = async (value, list = []) => ({ ...value, then: await run(list) });

  async function work({ value, ms, fails }) {
    note(value);
    if (ms) await pause(ms);
    if (fails && timesNoted(value) <= fails) throw new Declined(`declined ${value}`, 402);
    return value;
  }

  const operations = {
    async step(op) {
      const options = { maxAttempts: op.max_attempts, backoff: milliseconds(op.backoff) };
      try {
        return await workflow.step(op.step, () => work(op), options);
      } catch (thrown) {
        if (!(op.catch && thrown instanceof Declined)) throw thrown;
        return andThen({ caught: thrown.message, code: thrown.code }, op.catch);
      }
    },
    sleep: (op) => workflow.sleep(op.sleep, milliseconds(op.seconds)),
    signal: async (op) => (await workflow.waitForSignal(op.signal, { timeout: milliseconds(op.seconds) })) ?? "timeout",
    async call(op) {
      try {
        return await workflow.call(op.call, { type: op.type, payload: op.payload });
      } catch (thrown) {
        if (!(op.catch && thrown instanceof ChildFailedError)) throw thrown;
        return andThen({ caught: thrown.outcomes[0].state }, op.catch);
      }
    },
    call_all: (op) => workflow.callAll(op.call_all, op.jobs),
    async first({ first, signals, sleeps = {}, jobs, then }) {
      const delays = Object.entries(sleeps).map(([name, seconds]) => [name, milliseconds(seconds)]);
      const winner = await workflow.first(first, { signals, sleeps: Object.fromEntries(delays), jobs });
      return andThen(winner, then?.[winner.name]);
    },
    all: (op) => Promise.all(op.all.map(run)),
    async race(op) {
      const winner = await Promise.race(op.race.map(async (list, index) => ({ index, values: await run(list) })));
      return andThen(winner, op.then?.[winner.index]);
    },
    patched: async (op) => run(((await workflow.patched(op.patched)) ? op.new : op.old) ?? []),
    on_cancel: (op) => workflow.onCancel(() => run(op.on_cancel)),
    continue_as_new: (op) => workflow.continueAsNew(op.continue_as_new),
    load: (op) => run(JSON.parse(readFileSync(op.load, "utf8"))),
    pause: (op) => pause(op.pause),
    note: (op) => note(op.note),
    key: () => idempotencyKey,
    throw(op) {
      throw new Error(op.throw);
    },
  };

  async function run(list) {
    const values = [];
    for (const op of list) {
      const kind = Object.keys(operations).find((name) => name in op);
      if (!kind) throw new Error(`Unknown operation: ${JSON.stringify(op)}`);
      values.push((await operations[kind](op)) ?? null);
    }
    return values;
  }

  return run(ops);
}

module.exports = { runScript };
