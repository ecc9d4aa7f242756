import { EnqueueManyError } from "./errors.js";
import type { Fields } from "./fields.js";
import { isSurelyNotRun } from "./redis.js";
import type { Ticket } from "./tickets.js";

// node-redis 6 gives up on a command that has waited 5 s to be written, and a client's other commands wait behind these.
const CHUNK_JOBS = 500;
const CHUNK_BYTES = 2 ** 20;

export interface Entry {
  fields: Fields;
  /** Its ticket, but for what Redis decides. */
  job: Omit<Ticket, "id" | "entryId"> & { id: string | undefined };
  hasDedupTtl: boolean;
}

/** Adds the entries in order, one pipeline at a time, and returns their ids. It stops at a pipeline that has a failure. */
export async function addInChunks(entries: Entry[], add: (entry: Entry) => Promise<string>): Promise<string[]> {
  const ids: string[] = [];
  for (const chunk of chunks(entries)) {
    const results = await Promise.allSettled(chunk.map(add));
    const added = results.filter((result) => result.status === "fulfilled");
    if (added.length < results.length) throw toError(ids, results, entries.length);
    for (const { value } of added) ids.push(value);
  }
  return ids;
}

function* chunks(entries: Entry[]): Generator<Entry[]> {
  let chunk: Entry[] = [];
  let bytes = 0;
  for (const entry of entries) {
    const size = sizeOf(entry.fields);
    if (chunk.length === CHUNK_JOBS || (chunk.length > 0 && bytes + size > CHUNK_BYTES)) {
      yield chunk;
      chunk = [];
      bytes = 0;
    }
    chunk.push(entry);
    bytes += size;
  }
  if (chunk.length > 0) yield chunk;
}

function sizeOf(fields: Fields): number {
  let bytes = 0;
  for (const [name, value] of fields) {
    bytes += name.length + (typeof value === "string" ? Buffer.byteLength(value) : value.length);
  }
  return bytes;
}

function toError(earlierIds: string[], results: PromiseSettledResult<string>[], total: number): EnqueueManyError {
  const added = new Map(earlierIds.entries());
  const maybeAdded: number[] = [];
  const notAdded: number[] = [];
  for (let index = earlierIds.length; index < total; index++) {
    const result = results[index - earlierIds.length];
    if (result?.status === "fulfilled") added.set(index, result.value);
    else if (result && !isSurelyNotRun(result.reason)) maybeAdded.push(index);
    else notAdded.push(index);
  }
  const cause: unknown = results.find((result) => result.status === "rejected")?.reason;
  return new EnqueueManyError(added, maybeAdded, notAdded, { cause });
}
