// The URLs of docs/redis.md. Neither client reads several hosts or Sentinels, and node-redis drops the query silently.

import { unescape as decode } from "node:querystring";
import { type Parameters, parseQuery, toDatabase } from "./parameters.js";

export interface Host {
  host: string;
  port: number;
}

export interface Address extends Parameters {
  /** Redis servers, or Sentinels. There are none for a Unix socket. */
  hosts: Host[];
  socketPath?: string;
  /** The name by which the Sentinels know the primary. */
  service?: string;
}

const PARTS = /^([\w+-]+):\/\/(?:([^/?#]*)@)?([^/?#]*)([^?#]*)(?:\?([^#]*))?(?:#(.*))?$/s;
const TLS_SCHEMES = ["rediss", "valkeys", "tls", "ssl"];
const SOCKET_SCHEMES = ["unix", "socket"];
const SCHEMES = ["redis", "valkey", "tcp", "sentinel", ...TLS_SCHEMES, ...SOCKET_SCHEMES];

/** No error quotes the URL, which may hold a password. */
export function parseAddress(url: string): Address {
  try {
    return read(url);
  } catch (error) {
    throw new TypeError(
      `The Redis URL cannot be used, since ${(error as Error).message}. Write it as ` +
        "redis://[[USER]:PASSWORD@]HOST[:PORT][/DATABASE], as redis+sentinel://HOST,HOST/NAME or as unix:///PATH",
    );
  }
}

function read(url: string): Address {
  const [, scheme = "", login = "", hosts = "", path = "", query = "", fragment = ""] = PARTS.exec(url) ?? [];
  const words = scheme.toLowerCase().split(/[+-]/);
  if (!words.every((word) => SCHEMES.includes(word))) throw new Error("its scheme is missing or unknown");
  const isSocket = words.some((word) => SOCKET_SCHEMES.includes(word));
  // A raw / in a password would make the start of that password the host, which errors print.
  if (!isSocket && (path + query + fragment).includes("@")) {
    throw new Error("its password has a /, ? or # that is not percent-encoded, or its query an @");
  }

  const address: Address = { ...parseQuery(query), hosts: [] };
  const [username, ...password] = login.split(":");
  if (username) address.username = decode(username);
  if (password.join(":")) address.password = decode(password.join(":"));
  if (words.some((word) => TLS_SCHEMES.includes(word))) address.tls = true;
  if (fragment === "insecure") address.insecure = true;
  else if (fragment) process.emitWarning("What follows the # in the Redis URL is ignored");
  if (isSocket) {
    if (!path) throw new Error("it has no path");
    return { ...address, tls: false, socketPath: decode(path) };
  }

  const segments = path.split("/").filter(Boolean);
  if (words.includes("sentinel")) {
    address.service = segments.shift();
    if (!address.service) throw new Error("the primary's name is missing");
  }
  if (segments.length > 0) {
    const database = toDatabase(segments.join("/"));
    if (database === undefined) throw new Error("its path is not a database's number");
    if ((address.database ?? database) !== database) throw new Error("its path and query name different databases");
    address.database = database;
  }
  address.hosts = hosts.split(",").map((host) => toHost(host, address.service ? 26379 : 6379));
  return address;
}

function toHost(text: string, defaultPort: number): Host {
  let url: URL | undefined;
  try {
    url = new URL(`redis://${text}`);
  } catch {
    // Its error holds the text.
  }
  if (!url?.hostname) throw new Error("a host or a port is not valid");
  return { host: url.hostname.replace(/^\[|\]$/g, ""), port: url.port ? Number(url.port) : defaultPort };
}
