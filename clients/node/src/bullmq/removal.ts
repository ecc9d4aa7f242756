// Removing many jobs: for `drain`, `clean` and `obliterate`.

import { hasStatus } from "../admin/api.js";
import type { JobState } from "../admin/records.js";
import { type Backend, inGroups } from "./backend.js";
import { removeJob } from "./deduplication.js";
import type { JobRecord, Summary } from "./records.js";
import { listSchedulers, removeScheduler } from "./schedulers.js";

/** A list is read to its end first, so that jobs which are added meanwhile stay. */
export async function listAll(backend: Backend, states: JobState[]): Promise<Summary[]> {
  const all: Summary[] = [];
  for (const state of states) for await (const summary of backend.list(state)) all.push(summary);
  return all;
}

/** Removes up to `limit` of the jobs that are still in the state in which they were listed, and returns their ids. */
export async function removeListed(
  backend: Backend,
  listed: Summary[],
  isWanted: (record: JobRecord) => boolean = () => true,
  limit = Number.POSITIVE_INFINITY,
): Promise<string[]> {
  async function remove({ id, entry_id, state }: Summary): Promise<string[]> {
    const record = await backend.find<JobRecord>(["jobs", state === "succeeded" ? id : entry_id]);
    if (record?.entry_id !== entry_id || record.state !== state || !isWanted(record)) return [];
    const result = await (state === "dead" ? backend.purge(record) : removeJob(backend, record));
    return result === "removed" ? [id] : [];
  }
  const removed: string[] = [];
  for (let at = 0; at < listed.length && removed.length < limit; ) {
    const some = listed.slice(at, at + Math.min(500, limit - removed.length));
    at += some.length;
    removed.push(...(await inGroups(some, remove)).flat());
  }
  return removed;
}

export async function obliterate(backend: Backend, force: boolean): Promise<void> {
  await backend.request("POST", ["pause"]);
  if (!force && (await backend.queue()).counts.running > 0) throw new Error("Cannot obliterate queue with active jobs");
  const query = { confirm: backend.name, cancel_running: true };
  try {
    await backend.request("DELETE", [], query);
    return;
  } catch (error) {
    // Ackline deletes no queue that has a worker, so that one is emptied.
    if (!hasStatus(error, 409)) throw error;
  }
  for (const { key } of await listSchedulers(backend)) await removeScheduler(backend, key);
  await removeListed(backend, await listAll(backend, ["waiting", "scheduled", "retrying", "succeeded"]));
  await backend.request("POST", ["clear"], query);
  await backend.request("POST", ["dead", "purge"], {}, { all: true });
  await backend.request("DELETE", ["limits"]);
  await backend.request("POST", ["resume"]);
}
