import type { Variables } from "../variables.js";
import { type Client, type Driver, type Topology, toDriver } from "./drivers.js";
import { readSettings, type Settings, withServerName } from "./settings.js";

const WARNING_INTERVAL = 10_000;

/** The module `redis` or `ioredis`. */
export type RedisLibrary =
  | { createClient(...args: never[]): unknown; createCluster(...args: never[]): unknown }
  | { Cluster: new (...args: never[]) => unknown };

type MadeBy<Maker> = Maker extends new (
  ...args: never[]
) => infer Made
  ? Made
  : Maker extends (...args: never[]) => infer Made
    ? Made
    : never;

/** Any of the library's clients, since only the variables say which it is. */
type ClientOf<Library> = Library extends { Cluster: infer Cluster }
  ? MadeBy<Cluster> | MadeBy<Library extends { default: infer Redis } ? Redis : Library>
  : MadeBy<Library[keyof Library & ("createClient" | "createCluster" | "createSentinel")]>;

/**
 * Connects to the Redis that the worker's variables name, such as `ACKLINE_REDIS` and `ACKLINE_REDIS_PASSWORD_FILE`.
 * It rejects if that fails. The client that it returns reconnects by itself.
 *
 * ```js
 * import * as redis from "redis";
 * const client = await connectRedis(redis);
 * ```
 */
export async function connectRedis<Library extends RedisLibrary>(library: Library): Promise<ClientOf<Library>> {
  return (await connectWith(library, process.env)) as ClientOf<Library>;
}

/** @internal */
export function connectWith(library: unknown, variables: Variables): Promise<Client> {
  return connect(toDriver(library), readSettings(variables));
}

async function connect(driver: Driver, settings: Settings, mustBeCluster = settings.hosts.length > 1): Promise<Client> {
  if (settings.service) return open(driver, "sentinel", settings);

  const [first, ...others] = settings.hosts;
  const alone = { ...settings, hosts: first ? [first] : [] };
  let client: Client;
  try {
    client = await open(driver, "single", withServerName(alone));
  } catch (error) {
    if (others.length === 0) throw error;
    // node-redis 4 would give up at the first host that is down.
    return connect(driver, { ...settings, hosts: others }, true);
  }

  const failure = await driver.clusterSlots(client).then(
    () => undefined,
    (error: Error) => error,
  );
  // That is how a server that is no cluster answers, and one whose user has no need to ask.
  if (failure && !mustBeCluster && /^(ERR|NOPERM) /.test(failure.message)) return client;
  await close(client);
  if (failure) throw cannotConnect(failure, alone);
  return open(driver, "cluster", settings);
}

async function open(driver: Driver, topology: Topology, settings: Settings): Promise<Client> {
  let hasConnected = false;
  let firstError: unknown;
  let warnedAt = 0;
  const client = driver.create(topology, settings, (retries) =>
    hasConnected ? Math.min(retries * 50, 2000) : undefined,
  );

  // Without a listener, node-redis ends the process when Redis closes a connection, even an idle one.
  client.on("error", (error: unknown) => {
    firstError ??= error;
    if (!hasConnected || client.listenerCount("error") > 1 || Date.now() - warnedAt < WARNING_INTERVAL) return;
    warnedAt = Date.now();
    console.warn(`The connection to Redis failed, and is being made again: ${explain(error, settings)}`);
  });

  try {
    await client.connect();
    // ioredis goes on in database 0 if it cannot select the right one. Of several hosts, one may well be down.
    if (firstError && (topology === "single" || isRefusal(firstError))) throw firstError;
  } catch (error) {
    await close(client);
    throw cannotConnect(firstError ?? error, settings);
  }
  hasConnected = true;
  return client;
}

function isRefusal(error: unknown): boolean {
  return error instanceof Error && error.name === "ReplyError";
}

/** @internal */
export async function close(client: Client): Promise<void> {
  try {
    await (client.destroy ?? client.disconnect)?.call(client);
  } catch {
    // node-redis throws if the client has closed itself.
  }
}

/** It has no `cause`, since an error of ioredis holds its command, which may be the login. */
function cannotConnect(error: unknown, settings: Settings): Error {
  const where = settings.socketPath ?? settings.hosts.map(({ host, port }) => `${host}:${port}`).join(",");
  return new Error(`Cannot connect to Redis at ${where}: ${explain(error, settings)}`);
}

function explain(error: unknown, { password, sentinelLogin }: Settings): string {
  const { message, code, lastNodeError } = Object(error) as NodeJS.ErrnoException & { lastNodeError?: Error };
  let text = lastNodeError?.message || message || code || String(error);
  // A server that does not know a command quotes its arguments.
  for (const secret of [password(), sentinelLogin.password]) if (secret) text = text.replaceAll(secret, "[redacted]");
  return text;
}
