const { randomUUID } = require("node:crypto");
const { Queue, QueueEvents, Worker } = require("ackline/bullmq");
const { Scene } = require("../support.js");

// The workers would log each job that a test makes fail.
process.env.ACKLINE_LOG = "off";

/** Starts Redis, and returns a function that runs a subtest with a queue of its own. A worker's error fails the subtest. */
async function openStage(t) {
  const scene = new Scene(t);
  const redis = await scene.redis();
  const connection = { host: "127.0.0.1", port: redis.port };
  // It keeps the one API process that all the queues share.
  const keeper = new Queue("keeper", { connection });
  scene.after(() => keeper.close());
  await keeper.waitUntilReady();

  function subtest(title, body) {
    return t.test(title, async (t) => {
      const name = randomUUID();
      const [opened, errors] = [[], []];
      const keep = (thing) => opened.push(thing.on("error", (error) => errors.push(error))) && thing;
      const open = (options, own = name) => keep(new Queue(own, { connection, ...options }));
      const work = (processor, options, own = name) => keep(new Worker(own, processor, { connection, ...options }));
      const listen = () => keep(new QueueEvents(name, { connection }));
      try {
        await body({ t, name, queue: open(), open, work, listen, errors });
      } finally {
        await Promise.all(opened.map((thing) => thing.close(true)));
      }
      if (errors.length > 0) throw errors[0];
    });
  }
  return { subtest, scene, connection, ...redis };
}

/** Resolves with the arguments of the next `count` events. */
function next(emitter, event, count = 1) {
  const seen = [];
  return new Promise((resolve) => emitter.on(event, (...args) => seen.push(args) === count && resolve([...seen])));
}

module.exports = { next, openStage };
