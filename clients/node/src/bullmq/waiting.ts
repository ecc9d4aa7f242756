// Waiting for a job. One that is removed as it finishes leaves its outcome in a key for a minute, if anyone waits for it.

import { setTimeout as sleep } from "node:timers/promises";
import { hasStatus } from "../admin/api.js";
import { fromStored, type StoredOutcome } from "../outcome.js";
import type { Backend } from "./backend.js";
import { failedReasonOf } from "./records.js";

const KEPT = "60000";
/** For how long a job can be gone before its worker has left its outcome. */
const PATIENCE = 2000;

/** The streams of the queues that have an open `QueueEvents` in this process, once for each. */
export const watched: string[] = [];

/** `json` has the job's `output`, or its `error`. A waiter makes the key, unless the job may finish before that. */
export async function leaveOutcome(backend: Backend, entryId: string, json: string, isAwaited = false): Promise<void> {
  await backend.send("set", backend.key("outcome", entryId), json, "PX", KEPT, ...(isAwaited ? [] : ["XX"]));
}

/** Resolves with what the processor has returned, and rejects if the job has failed or is gone. */
export async function waitForJob(backend: Backend, id: string, entryId: string, stop: AbortSignal): Promise<unknown> {
  const key = backend.key("outcome", entryId);
  const began = performance.now();
  let seenAt = began;
  await backend.send("set", key, "", "PX", KEPT, "NX");
  for (;;) {
    backend.checkOpen();
    const standing = await readStanding(backend, id, entryId);
    if (typeof standing === "object") {
      if (standing.state !== "succeeded") throw new Error(failedReasonOf(standing));
      return fromStored(standing).output;
    }
    const [left] = await Promise.all([backend.send("get", key), backend.send("pexpire", key, KEPT)]).catch(() => []);
    // A job that has been retried still has the outcome of its failure there.
    if (left && standing === "gone") {
      const { output = null, error } = JSON.parse(String(left));
      if (error !== undefined) throw new Error(error);
      return output;
    }
    const now = performance.now();
    if (standing === "unfinished") seenAt = now;
    else if (now - seenAt > PATIENCE) throw new Error(`Missing key for job ${id}. It has been removed`);
    await sleep(Math.min(2 + (now - began) / 5, 250), undefined, { signal: stop });
  }
}

async function readStanding(backend: Backend, id: string, entryId: string) {
  try {
    const found = await backend.find<Partial<StoredOutcome>>(["jobs", id, "outcome"], { wait: "0s" });
    if (found?.finished_at) return found.entry_id === entryId ? (found as StoredOutcome) : "gone";
    // What is unfinished may be a later job with the id.
    return found && (id === entryId || (await backend.find(["jobs", entryId, "explain"]))) ? "unfinished" : "gone";
  } catch (error) {
    // The outcome outlasts a lost connection or a failover.
    if (hasStatus(error, 503)) return "unfinished";
    throw error;
  }
}
