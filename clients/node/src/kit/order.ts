import type { EnqueuedJob } from "./jobs.js";

/**
 * Of the waiting jobs that are ready, the oldest with the highest priority.
 * The kit does not know which queues are ordered, so no job passes an earlier one with its key.
 */
export function mostUrgent<Waiting extends { job: EnqueuedJob }>(
  waiting: readonly Waiting[],
  isReady: (job: EnqueuedJob) => boolean,
): Waiting | undefined {
  const isFirstOfKey = (job: EnqueuedJob) =>
    job.fields.key === undefined || waiting.find((each) => haveOneKey(each.job, job) && isReady(each.job))?.job === job;
  let best: Waiting | undefined;
  for (const each of waiting) {
    if (best && priorityOf(each.job) <= priorityOf(best.job)) continue;
    if (isReady(each.job) && isFirstOfKey(each.job)) best = each;
  }
  return best;
}

function priorityOf(job: EnqueuedJob): number {
  return Number(job.fields["ackline.priority"] ?? 0);
}

function haveOneKey(one: EnqueuedJob, other: EnqueuedJob): boolean {
  return one.queue === other.queue && one.fields.key === other.fields.key;
}
