/** A client, cluster or sentinel of node-redis, or a `Redis` or `Cluster` of ioredis. */
export type RedisClient = { sendCommand(...args: never[]): unknown };

type Arguments = (string | Buffer)[];

/** @internal Sends a command whose first argument is its only key. */
export type Send = (command: string, key: string, ...rest: Arguments) => Promise<unknown>;

interface Shape {
  options?: { keyPrefix?: unknown; legacyMode?: boolean; redisOptions?: { keyPrefix?: unknown } };
  call?(command: string, args: Arguments): Promise<unknown>;
  sendCommand(...args: unknown[]): Promise<unknown>;
}

/** @internal Tells the clients apart by their methods, so that the package depends on none of them. */
export function sender(redis: RedisClient): Send {
  if (typeof redis?.sendCommand !== "function") throw new TypeError("Expected a client of node-redis or ioredis");
  const client = redis as Shape;

  if (typeof client.call === "function") {
    if (client.options?.keyPrefix || client.options?.redisOptions?.keyPrefix) {
      throw new TypeError("The client's keyPrefix would hide jobs from the workers. Use a client without one");
    }
    const call = client.call.bind(client);
    return (command, ...args) => call(command, args);
  }
  if (client.options?.legacyMode) throw new TypeError("The client is in legacyMode. Use a client without it");
  // `false` keeps reads on the primary too, which is the first to have an outcome.
  if ("getSlotMaster" in client) return (...args) => client.sendCommand(args[1], false, args);
  if ("getMasterNode" in client) return (...args) => client.sendCommand(false, args);
  return (...args) => client.sendCommand(args);
}
