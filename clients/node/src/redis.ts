/** A client, cluster or sentinel of node-redis, or a `Redis` or `Cluster` of ioredis. */
export type RedisClient = { sendCommand(...args: never[]): unknown };

type Arguments = (string | Buffer)[];

/** @internal Sends a command whose first argument is its only key, or an `eval` whose keys share a slot. */
export type Send = (command: string, key: string, ...rest: Arguments) => Promise<unknown>;

interface Shape {
  options?: { keyPrefix?: unknown; legacyMode?: boolean; redisOptions?: { keyPrefix?: unknown } };
  _keyPrefix?: unknown;
  call?(command: string, args: Arguments): Promise<unknown>;
  sendCommand(...args: unknown[]): Promise<unknown>;
}

/** @internal */
export function checkClient(redis: RedisClient): void {
  if (typeof redis?.sendCommand !== "function") throw new TypeError("Expected a client of node-redis or ioredis");
  const { options, _keyPrefix } = redis as Shape;
  // ioredis would hide the jobs from the workers. node-redis would ignore it, so that two applications share their jobs.
  if (options?.keyPrefix || options?.redisOptions?.keyPrefix || _keyPrefix) {
    throw new TypeError("The client has a keyPrefix. Use a client without one, and the Queue's own prefix option");
  }
  if (options?.legacyMode) throw new TypeError("The client is in legacyMode. Use a client without it");
}

/** @internal Tells the clients apart by their methods, so that the package depends on none of them. */
export function sender(redis: RedisClient): Send {
  checkClient(redis);
  const client = redis as Shape;
  if (typeof client.call === "function") {
    const call = client.call.bind(client);
    return (command, ...args) => call(command, args);
  }
  // `false` keeps reads on the primary too, which is the first to have an outcome.
  if ("getSlotMaster" in client) return (...args) => client.sendCommand(args[args[0] === "eval" ? 3 : 1], false, args);
  if ("getMasterNode" in client) return (...args) => client.sendCommand(false, args);
  return (...args) => client.sendCommand(args);
}

/** @internal Whether a command that failed with this error has had no effect, because it was refused or never sent. */
export function isSurelyNotRun(error: unknown): boolean {
  const classes = ["ErrorReply", "SimpleError", "BlobError", "ReplyError", "ClientClosedError", "ClientOfflineError"];
  return error instanceof Error && classes.includes(error.constructor.name);
}
