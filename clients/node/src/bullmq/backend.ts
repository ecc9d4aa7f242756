// One queue's way to Ackline: the HTTP API of a child process, and a Redis client for this library's own few keys.

import { Api, hasStatus } from "../admin/api.js";
import { privateEndpoint } from "../admin/private-api.js";
import type { JobState } from "../admin/records.js";
import type { Client } from "../connect/drivers.js";
import { toEnvironment } from "../connect/environment.js";
import { close, connectWith } from "../connect/index.js";
import { type Send, sender } from "../redis.js";
import { type Variables, variable } from "../variables.js";
import { toAcklineName, toAcklinePrefix } from "./names.js";
import { checkConnection } from "./options.js";
import { type JobRecord, type Summary, stateOf } from "./records.js";

type Query = Parameters<Api["request"]>[2];

export interface QueueRecord {
  paused: boolean;
  counts: Record<Exclude<JobState, "succeeded" | "cancelled" | "expired">, number>;
  limits: { limit?: number };
}

export class Backend {
  /** The queue's name in Ackline. */
  readonly name: string;
  readonly stream: string;
  readonly environment: Variables;
  readonly #api: Api;
  readonly #library = loadLibrary();
  #client: Promise<Client> | undefined;
  #isClosed = false;

  /** Without a connection, it reads the worker's variables. */
  constructor(name: string, connection: object | undefined, prefix: string | undefined) {
    if (!name || typeof name !== "string") throw new TypeError("Queue name must be provided");
    if (typeof connection === "object") checkConnection(connection);
    const own = toAcklinePrefix(variable("ACKLINE_PREFIX") ?? "ackline", prefix);
    this.name = toAcklineName(name);
    this.stream = `${own}:{${this.name}}`;
    this.environment = toEnvironment(connection, own);
    this.#api = new Api(privateEndpoint(this.environment), JSON.parse);
  }

  request<Reply = void>(method: string, path: string[], query?: Query, body?: unknown): Promise<Reply> {
    return this.#api.request(method, [this.name, ...path], query, body);
  }

  find<Reply>(path: string[], query?: Query): Promise<Reply | undefined> {
    return this.#api.find([this.name, ...path], query);
  }

  pages<Item>(path: string[], query?: Query): AsyncGenerator<Item> {
    return this.#api.pages([this.name, ...path], query);
  }

  queue(): Promise<QueueRecord> {
    return this.request("GET", []);
  }

  list(state: JobState): AsyncGenerator<Summary> {
    return this.pages(["jobs"], { state, limit: 500 });
  }

  /** With an entry id, it gives no other job that has had the id. */
  async job(id: string | undefined, entryId?: string): Promise<JobRecord | undefined> {
    const record = id ? await this.find<JobRecord>(["jobs", String(id)]) : undefined;
    return stateOf(record) !== "unknown" && (entryId ?? record?.entry_id) === record?.entry_id ? record : undefined;
  }

  /** Removes exactly that job, in whatever state it is by now, and frees its id. */
  async remove({ id, entry_id }: Pick<Summary, "id" | "entry_id">): Promise<"removed" | "missing" | "running"> {
    try {
      await this.request("DELETE", ["jobs", id], { entry_id, free_id: true });
      return "removed";
    } catch (error) {
      if (hasStatus(error, 404)) return "missing";
      if (hasStatus(error, 409)) return "running";
      throw error;
    }
  }

  /** Removes the job only if it is still dead. */
  async purge({ id, entry_id }: Pick<Summary, "id" | "entry_id">): Promise<"removed" | "missing"> {
    const { count } = await this.request<{ count: number }>("POST", ["dead", "purge"], {}, { ids: [entry_id] });
    if (count === 0) return "missing";
    // Its outcome outlasts a purge.
    await this.remove({ id, entry_id });
    return "removed";
  }

  /** A delayed job that a script has added with XADD would count as waiting until a worker reaches it. */
  async schedule(entryId: string): Promise<void> {
    await this.request("POST", ["jobs", entryId, "schedule"]).catch((error) => {
      if (!hasStatus(error, 404)) throw error;
    });
  }

  /** A key of this library's, in the queue's slot. */
  key(kind: string, name: string): string {
    return `${this.stream}:bullmq:${kind}:${name}`;
  }

  readonly send: Send = async (...args) => {
    this.checkOpen();
    this.#client ??= connectWith(this.#library, this.environment).catch((error) => {
      this.#client = undefined;
      throw error;
    });
    return sender(await this.#client)(...args);
  };

  checkOpen(): void {
    if (this.#isClosed) throw new Error("Connection is closed.");
  }

  async close(): Promise<void> {
    this.#isClosed = true;
    await Promise.all([this.#api.endpoint.close(), this.#client?.then(close, () => {})]);
  }
}

/** Calls `act` for each item, several at a time, and returns the results in order. */
export async function inGroups<Item, Result>(items: Item[], act: (item: Item) => Promise<Result>): Promise<Result[]> {
  const results: Result[] = [];
  for (let at = 0; at < items.length; at += 16) results.push(...(await Promise.all(items.slice(at, at + 16).map(act))));
  return results;
}

function loadLibrary(): unknown {
  for (const name of ["ioredis", "redis"]) {
    try {
      return require(require.resolve(name, { paths: [__dirname, process.cwd()] }));
    } catch (error) {
      if ((error as NodeJS.ErrnoException).code !== "MODULE_NOT_FOUND") throw error;
    }
  }
  throw new Error("ackline/bullmq needs the package ioredis, or else redis. Install one of them");
}
