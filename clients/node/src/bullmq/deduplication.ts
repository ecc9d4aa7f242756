// A key for each deduplication id names the job that holds it. One script takes the key and adds the job.

import type { Fields } from "../fields.js";
import type { Backend } from "./backend.js";
import { readNotes } from "./entry.js";
import { deduplicationOf } from "./options.js";
import { type JobRecord, stateOf } from "./records.js";
import type { DeduplicationOptions, JobsOptions } from "./types.js";

export interface Added {
  id: string;
  /** It is missing if the job has come and gone before it could be asked for. */
  entry_id?: string;
}

/** The key has "ENTRY_ID MODE ID". The mode `timed` holds until the key expires, and `open` until the job has finished. */
const HOLDER = /^(\S+) (\w+) (.*)$/s;

/** The worker deletes an `open` key. This is only for those that it misses, and counts from when the job is due. */
const OPEN_FOR = 90 * 86_400_000;

// ARGV: the holder that may be replaced, the rest of the new value, its life or 0 to keep the old one, and the fields.
const ADD = `
local holder = redis.call('GET', KEYS[1])
if holder and holder ~= ARGV[1] then return {0, holder} end
local life = holder and ARGV[3] == 'keep' and math.max(redis.call('PTTL', KEYS[1]), 1) or ARGV[4]
local own = redis.call('XADD', KEYS[2], '*', unpack(ARGV, 5)) .. ARGV[2]
redis.call('SET', KEYS[1], own, 'PX', life)
return {1, own}`;

const RELEASE = `
local holder = redis.call('GET', KEYS[1])
return holder and string.sub(holder, 1, #ARGV[1]) == ARGV[1] and redis.call('DEL', KEYS[1]) or 0`;

/** Returns the new job, or the one that it is a duplicate of. */
export async function addDeduplicated(backend: Backend, fields: Fields, options: JobsOptions): Promise<Added> {
  const { id, ttl, extend, replace } = deduplicationOf(options) as DeduplicationOptions;
  const key = keyOf(backend, id);
  const value = ` ${ttl ? "timed" : "open"} ${options.jobId || ""}`;
  const life = String(Math.ceil(ttl || OPEN_FOR + Math.max(0, options.delay || 0)));
  let expected = "";
  let replaced: JobRecord | undefined;
  for (;;) {
    const args = [expected, value, ttl && !extend ? "keep" : "new", life, ...fields.flat()];
    const [isAdded, text] = (await backend.send("eval", ADD, "2", key, backend.stream, ...args)) as [number, string];
    const { mode, ...holder } = parseHolder(text);
    if (isAdded) {
      if (options.delay) await backend.schedule(holder.entry_id);
      // In this order, a crash leaves both jobs, and never neither.
      if (replaced) await backend.remove(replaced);
      return holder;
    }
    const record = mode === "open" || replace ? await backend.job(holder.id, holder.entry_id) : undefined;
    const state = stateOf(record);
    replaced = replace && state === "delayed" ? record : undefined;
    const isFree = mode === "open" && (state === "unknown" || state === "completed" || state === "failed");
    if (!replaced && !isFree) {
      if (ttl && extend && !replace && mode === "timed") await backend.send("pexpire", key, life);
      return holder;
    }
    expected = text;
  }
}

/** Frees a deduplication id, if the job with this entry id holds it. */
export async function release(backend: Backend, id: string, entryId: string): Promise<boolean> {
  return (await backend.send("eval", RELEASE, "1", keyOf(backend, id), `${entryId} `)) === 1;
}

/** Removes a job that is not running, and frees its deduplication id. */
export async function removeJob(backend: Backend, record: JobRecord): Promise<"removed" | "missing" | "running"> {
  const result = await backend.remove(record);
  const deduplication = deduplicationOf(readNotes(record.meta)?.opts ?? {});
  if (deduplication && result === "removed") await release(backend, deduplication.id, record.entry_id);
  return result;
}

export async function holderOf(backend: Backend, id: string): Promise<string | null> {
  const text = (await backend.send("get", keyOf(backend, id))) as string | null;
  if (!text) return null;
  const holder = parseHolder(text);
  const state = holder.mode === "open" && stateOf(await backend.job(holder.id, holder.entry_id));
  return state === "unknown" || state === "completed" || state === "failed" ? null : holder.id;
}

export function keyOf(backend: Backend, id: string): string {
  return backend.key("deduplication", String(id));
}

function parseHolder(text: string): Required<Added> & { mode: string } {
  const [, entry_id = "", mode = "", id] = HOLDER.exec(text) ?? [];
  return { id: id || entry_id, entry_id, mode };
}
