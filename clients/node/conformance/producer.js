const { connectRedis, Queue } = require("ackline");
const nodeRedis = require("redis");
const { manage } = require("./admin.js");
const { parse, serialize, toPrinted } = require("./printing.js");

const { createClient, createCluster } = nodeRedis;
const address = ([host, port]) => ({ socket: { host, port: Number(port) } });
const milliseconds = (seconds) => (seconds === undefined ? undefined : seconds * 1000);

async function open(client) {
  client.on("error", fail);
  await client.connect();
  return client;
}

async function connect({ env, url, cluster, sentinels, name }) {
  if (env) return connectRedis(nodeRedis);
  if (url) return open(createClient({ url }));
  if (cluster) return open(createCluster({ rootNodes: cluster.map(address) }));
  // Debian has node-redis 4, which knows nothing of Sentinel. So this asks for the primary itself.
  const sentinel = await open(createClient(address(sentinels[0])));
  const primary = await sentinel.sendCommand(["SENTINEL", "GET-MASTER-ADDR-BY-NAME", name]);
  await sentinel.disconnect();
  return open(createClient(address(primary)));
}

function toOptions(options) {
  const {
    max_backoff,
    at_most_once,
    max_attempts,
    after_batch,
    reply_to,
    delay,
    expires_in,
    timeout,
    run_at,
    max_wait,
    dedup_ttl,
    ...rest
  } = options;
  return {
    ...rest,
    maxAttempts: max_attempts,
    afterBatch: after_batch,
    replyTo: reply_to,
    delay: milliseconds(delay),
    expiresIn: milliseconds(expires_in),
    timeout: timeout === "none" ? Infinity : milliseconds(timeout),
    backoff: milliseconds(options.backoff),
    maxBackoff: milliseconds(max_backoff),
    atMostOnce: at_most_once,
    debounce: milliseconds(options.debounce),
    dedupTtl: milliseconds(dedup_ttl),
    maxWait: milliseconds(max_wait),
    runAt: run_at === undefined ? undefined : new Date(run_at * 1000),
  };
}

async function perform({
  redis,
  prefix,
  action,
  queue: name,
  type = null,
  payload,
  options = {},
  signal,
  ticket,
  wait_seconds,
}) {
  const queue = new Queue(name, await connect(redis), { prefix });
  const wait = { timeout: milliseconds(wait_seconds) };
  switch (action) {
    case "enqueue":
      return queue.enqueue(type, payload, toOptions(options));
    case "enqueue_and_wait":
      return toPrinted(await queue.enqueueAndWait(type, payload, { ...toOptions(options), wait }));
    case "submit":
      return queue.submit(type, payload, toOptions(options));
    case "enqueue_then_wait":
      return toPrinted(await queue.wait(await queue.enqueue(type, payload, toOptions(options)), wait));
    case "wait":
      return toPrinted(await queue.wait(ticket ?? options.id, wait));
    case "signal":
      return queue.signal(options.id, signal, payload);
    default:
      throw new Error(`Unknown action: ${action}`);
  }
}

function fail(error) {
  console.error(error.message);
  process.exit(1);
}

const request = parse(process.argv[2]);
(request.action === "admin" ? manage(request) : perform(request))
  .then((value) => process.stdout.write(`${serialize(value, "answer")}\n`, () => process.exit(0)))
  .catch(fail);
