// How node-redis and ioredis each spell the same settings.

import type { EventEmitter } from "node:events";
import type { RedisClient } from "../redis.js";
import type { Settings } from "./settings.js";

export type Topology = "single" | "sentinel" | "cluster";

export interface Client extends EventEmitter, RedisClient {
  options?: { password?: string };
  connect(): Promise<unknown>;
  disconnect?(): unknown;
  destroy?(): unknown;
}

export interface Driver {
  /** `retryDelay` returns `undefined` to give up. */
  create(topology: Topology, settings: Settings, retryDelay: (retries: number) => number | undefined): Client;
  clusterSlots(client: Client): Promise<unknown>;
}

interface NodeRedis {
  createClient(options: object): Client;
  createCluster(options: object): Client;
  createSentinel?(options: object): Client;
}

type Ioredis = (new (
  options: object,
) => Client) & {
  Cluster: new (hosts: object[], options: object) => Client;
};

/** Tells the libraries apart by their exports, so that the package depends on neither. */
export function toDriver(library: unknown): Driver {
  for (const exported of [library, (library as { default?: unknown } | undefined)?.default]) {
    if (typeof exported === "function" && "Cluster" in exported) return ioredis(exported as Ioredis);
  }
  if (typeof (library as NodeRedis | undefined)?.createCluster === "function") return nodeRedis(library as NodeRedis);
  throw new TypeError('Expected the module of node-redis or ioredis, as from `import * as redis from "redis"`');
}

function nodeRedis(library: NodeRedis): Driver {
  return {
    create(topology, { hosts, socketPath, service, database, username, password, sentinelLogin, tls }, retryDelay) {
      const socket = {
        ...(tls && { tls: true, ...tls }),
        reconnectStrategy: (retries: number) => retryDelay(retries) ?? new Error("The first connection failed"),
      };
      const server = {
        socket,
        database,
        username,
        password: password(),
        // Versions from 5 on call it for each connection.
        ...(password() && {
          credentialsProvider: {
            type: "async-credentials-provider",
            credentials: async () => ({ username, password: password() }),
          },
        }),
      };
      if (topology === "single") {
        const place = socketPath ? { path: socketPath } : hosts[0];
        return renewing(library.createClient({ ...server, socket: { ...socket, ...place } }), password);
      }
      if (topology === "cluster") {
        return library.createCluster({ rootNodes: hosts.map((host) => ({ socket: host })), defaults: server });
      }
      if (!library.createSentinel) throw new TypeError("Sentinel needs node-redis 5 or later, or ioredis");
      return library.createSentinel({
        name: service,
        sentinelRootNodes: hosts,
        nodeClientOptions: server,
        sentinelClientOptions: { socket, ...sentinelLogin },
      });
    },
    clusterSlots: (client) => (client as unknown as Senders).sendCommand(["CLUSTER", "SLOTS"]),
  };
}

function ioredis(Redis: Ioredis): Driver {
  return {
    create(topology, { hosts, socketPath, service, database, username, password, sentinelLogin, tls }, retryDelay) {
      const retryStrategy = (retries: number) => retryDelay(retries) ?? null;
      const server = {
        db: database,
        username,
        // A cluster reads it for each connection.
        get password() {
          return password();
        },
        tls,
      };
      if (topology === "cluster") {
        return new Redis.Cluster(hosts, {
          lazyConnect: true,
          clusterRetryStrategy: retryStrategy,
          redisOptions: server,
          // By default it connects to IP addresses, which a certificate does not cover.
          dnsLookup: (host: string, found: (error: null, host: string) => void) => found(null, host),
        });
      }
      const sentinels = {
        sentinels: hosts,
        name: service,
        sentinelUsername: sentinelLogin.username,
        sentinelPassword: sentinelLogin.password,
        sentinelTLS: tls,
        enableTLSForSentinelMode: tls !== undefined,
        sentinelRetryStrategy: retryStrategy,
      };
      const client = new Redis({
        ...server,
        ...(topology === "sentinel" ? sentinels : { path: socketPath, ...hosts[0] }),
        lazyConnect: true,
        retryStrategy,
        // After a failover, 2 sends the refused command again on the new connection.
        reconnectOnError: ({ message }: Error) => message.startsWith("READONLY") && 2,
      });
      return renewing(client, password);
    },
    clusterSlots: (client) => (client as unknown as Senders).call("CLUSTER", "SLOTS"),
  };
}

/** Has a client log in with the current password whenever it reconnects. */
function renewing(client: Client, password: Settings["password"]): Client {
  return client.on("reconnecting", () => {
    if (client.options) client.options.password = password();
  });
}

interface Senders {
  sendCommand(args: string[]): Promise<unknown>;
  call(...args: string[]): Promise<unknown>;
}
