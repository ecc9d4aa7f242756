// The variables that lead the binary to the Redis that the application uses.

import { createHash } from "node:crypto";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { checkPrefix } from "../checks.js";
import { checkClient, type RedisClient } from "../redis.js";
import { makeScratch } from "../scratch.js";
import type { Variables } from "../variables.js";
import { parseAddress } from "./address.js";

/** A URL, or a client whose address and login are copied. */
export type RedisSource = string | RedisClient;

interface Place {
  host?: string;
  port?: number | string;
}

type Pem = string | Buffer | (string | Buffer)[];

interface Tls {
  ca?: Pem;
  cert?: Pem;
  key?: Pem;
  servername?: string;
  rejectUnauthorized?: boolean;
}

/** @internal A server's settings, as ioredis spells them. */
export interface ServerOptions extends Place {
  url?: string;
  path?: string;
  db?: number | string;
  username?: string;
  password?: string;
  tls?: Tls | boolean;
  sentinels?: Place[];
  name?: string;
  sentinelUsername?: string;
  sentinelPassword?: string;
}

interface ClientShape {
  startupNodes?: (Place | string | number)[];
  call?: unknown;
  options?: ServerOptions & {
    redisOptions?: ServerOptions;
    database?: number;
    socket?: Place & Tls & { path?: string; tls?: boolean };
  };
}

/** @internal Each of these changes which server is reached, or as whom, and the binary has nothing like it. */
export const UNSUPPORTED = [
  "keyPrefix",
  "natMap",
  "Connector",
  "credentialsProvider",
  "pfx",
  "passphrase",
  "secureContext",
];

let pemFolder: string | undefined;

/** @internal All the variables of a child process. Without a source, it finds Redis as a worker does. */
export function toEnvironment(source: RedisSource | ServerOptions | undefined, prefix: string | undefined): Variables {
  const own = prefix === undefined ? {} : { ACKLINE_PREFIX: checkPrefix(prefix) };
  if (source === undefined) return { ...process.env, ...own };
  const others = Object.entries(process.env).filter(([name]) => !/^(REDIS_URL$|ACKLINE_(REDIS|SENTINEL))/.test(name));
  return { ...Object.fromEntries(others), ...toVariables(source), ...own };
}

function toVariables(source: RedisSource | ServerOptions): Variables {
  if (typeof source === "string") return ofOptions({ url: source });
  if (typeof source !== "object" || source === null) throw new TypeError("Expected a Redis URL or a client");
  return "sendCommand" in source ? ofClient(source) : ofOptions(source);
}

function ofClient(client: RedisClient): Variables {
  checkClient(client);
  const { options, startupNodes, call } = client as ClientShape;
  if (!options || "getSlotMaster" in client || "getMasterNode" in client) {
    throw new TypeError("This client does not tell its address. Pass the Redis URL in its place");
  }
  if (startupNodes) {
    refuseUnsupported(options);
    return ofOptions(options.redisOptions ?? {}, startupNodes.map(toPlace));
  }
  if (call) return ofOptions(options);
  // node-redis has already taken its URL apart. From version 5 on, it also makes a provider of the login.
  const { socket = {}, database, username, password } = options;
  if (!password) refuseUnsupported(options);
  const { host, port, path } = socket;
  return ofOptions({ host, port, path, db: database, username, password, tls: socket.tls && socket });
}

function ofOptions(options: ServerOptions, nodes?: Place[]): Variables {
  refuseUnsupported(options);
  const tls = options.tls === true ? {} : options.tls || undefined;
  if (tls) refuseUnsupported(tls);
  const url = options.url === undefined ? toUrl(options, nodes) : withOptions(options.url, options);
  const hasOwnPassword = parseAddress(url).password !== undefined;
  return {
    ACKLINE_REDIS: url,
    ACKLINE_REDIS_PASSWORD: (!hasOwnPassword && options.password) || undefined,
    ACKLINE_SENTINEL_USER: options.sentinelUsername || undefined,
    ACKLINE_SENTINEL_PASSWORD: options.sentinelPassword || undefined,
    ACKLINE_REDIS_CA_FILE: toFile(tls?.ca),
    ACKLINE_REDIS_CERT_FILE: toFile(tls?.cert),
    ACKLINE_REDIS_KEY_FILE: toFile(tls?.key),
    ACKLINE_REDIS_TLS_SERVER_NAME: tls?.servername,
    ACKLINE_REDIS_INSECURE: tls?.rejectUnauthorized === false ? "true" : undefined,
  };
}

function toUrl(options: ServerOptions, nodes: Place[] | undefined): string {
  const { username, path, sentinels, name = "", db } = options;
  const user = username ? `${encodeURIComponent(username)}@` : "";
  const scheme = options.tls ? "rediss" : "redis";
  if (nodes) return `${scheme}://${user}${toHosts(nodes, 6379)}`;
  if (sentinels) return `${scheme}+sentinel://${user}${toHosts(sentinels, 26379)}/${name}/${db || 0}`;
  if (path) return `unix://${user}${path.split("/").map(encodeURIComponent).join("/")}?db=${db || 0}`;
  return `${scheme}://${user}${toHosts([options], 6379)}/${db || 0}`;
}

/** As in ioredis, options fill in what the URL leaves out. */
function withOptions(url: string, { db, username, tls }: ServerOptions): string {
  const address = parseAddress(url);
  const query = new URLSearchParams();
  if (db && address.database === undefined) query.set("db", String(db));
  if (username && !address.username) query.set("username", username);
  if (tls && !address.tls) query.set("tls", "true");
  return String(query) === "" ? url : url.replace(/#|$/, (end) => `${url.includes("?") ? "&" : "?"}${query}${end}`);
}

function toHosts(places: Place[], defaultPort: number): string {
  const toHost = (host: string) => (host.includes(":") && !host.startsWith("[") ? `[${host}]` : host);
  return places.map(({ host, port }) => `${toHost(host || "localhost")}:${port || defaultPort}`).join(",");
}

function toPlace(node: Place | string | number): Place {
  if (typeof node === "object") return node;
  if (/^\d+$/.test(String(node))) return { port: node };
  return parseAddress(String(node).includes("://") ? String(node) : `redis://${node}`).hosts[0] ?? {};
}

function refuseUnsupported(options: object): void {
  const name = UNSUPPORTED.find((each) => options[each as keyof object]);
  if (name) throw new TypeError(`The connection option "${name}" is not supported by Ackline`);
}

/** The binary reads certificates only from files. */
function toFile(pem: Pem | undefined): string | undefined {
  if (!pem) return undefined;
  const text = [pem].flat().join("\n");
  pemFolder ??= makeScratch();
  const path = join(pemFolder, createHash("sha256").update(text).digest("hex"));
  try {
    writeFileSync(path, text, { mode: 0o600, flag: "wx" });
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code !== "EEXIST") throw error;
  }
  return path;
}
