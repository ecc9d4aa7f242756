import type { FinishedBatch } from "../job.js";
import type { RunMessage } from "../messages.js";
import type { StoredOutcome } from "../outcome.js";
import { serialize } from "../serialize.js";
import type { Execution } from "./execution.js";
import { type EnqueuedJob, hasOwnId } from "./jobs.js";
import { mostUrgent } from "./order.js";
import type { Progress } from "./runner.js";

/** A job, and what lasts from one of its runs to the next. */
export interface Task {
  readonly job: EnqueuedJob;
  readonly entryId: string;
  /** The earliest entry that it stands for. */
  firstEntryId: string;
  /** The batches that wait for it, and the keys that get its outcome. Both include those of the entries it stands for. */
  readonly batches: (string | undefined)[];
  readonly outcomeKeys: string[];
  /** It is set once the job has started. */
  execution?: Execution;
  outcome?: string;
}

/** The kit's jobs that are not running, with their ids, batches and outcomes. */
export class Queues {
  readonly #waiting: Task[] = [];
  readonly #suspended: Task[] = [];
  readonly #held: Task[] = [];
  readonly #ended: { queue: string; batch: string | null | undefined; state: string }[] = [];
  /** By key without its prefix. */
  readonly #outcomes = new Map<string, string>();
  /** The newest job with each id, by its result key, for as long as that id is taken. */
  readonly #holders = new Map<string, Task>();
  /** The result keys whose newest entry was a conflict. A wait for that reads them too. */
  readonly #contested = new Set<string>();
  #entries = 0;

  get waiting(): readonly Task[] {
    return this.#waiting;
  }

  get suspended(): readonly Task[] {
    return this.#suspended;
  }

  /** Throws if the job cannot end without the test's help, so that a wait does not run into its timeout. */
  outcome(key: string): string | undefined {
    const outcome = this.#outcomes.get(key);
    const tasks = this.#contested.has(key) ? [] : [...this.#suspended, ...this.#held];
    const awaited = tasks.find((task) => task.outcomeKeys.includes(key));
    const runner = awaited?.execution?.runner;
    const held = awaited && this.#held.includes(awaited) ? awaited.job.id : runner?.heldChild;
    if (!outcome && held) throw new Error(`ERR The job ${held} is held, since it has disabled its key`);
    const signal = runner?.awaitedSignals[0];
    if (!outcome && signal) throw new Error(`ERR The job waits for the signal "${signal}", which has not been sent`);
    return outcome;
  }

  deleteOutcome(key: string): boolean {
    return this.#outcomes.delete(key);
  }

  /** Takes a job off its list. Of a workflow and its replacement, that is the workflow. */
  remove(queue: string, id: string): Task | undefined {
    const isMeant = ({ job }: Task) => job.queue === queue && job.id === id;
    return take(this.#suspended, isMeant) ?? take(this.#held, isMeant) ?? take(this.#waiting, isMeant);
  }

  removeStarted(): Task[] {
    return [...this.#suspended.splice(0), ...this.#held.splice(0)];
  }

  /** Takes a job back once it has gone as far as it can. */
  settle(task: Task, progress: Progress): void {
    if (progress.state === "suspended") this.#suspended.push(task);
    else if (progress.state === "held") this.#held.push(task);
    else this.#end(task, progress);
  }

  enqueue(job: EnqueuedJob): Task {
    const task = this.#toTask(job);
    const key = resultKey(job);
    const holder = this.#holders.get(key);
    if (holder && (holder.job.type !== job.type || holder.job.fields.key !== job.fields.key)) {
      this.#refuse(task);
      return task;
    }
    if (job.fields["ackline.debounce"] || job.fields["ackline.replace"]) this.#makeWayFor(task);
    else if (holder) {
      this.#dropDuplicate(task, holder);
      return task;
    }
    this.#contested.delete(key);
    this.#outcomes.delete(key);
    this.#holders.set(key, task);
    this.#waiting.push(task);
    return task;
  }

  #dropDuplicate(task: Task, original: Task): void {
    this.#contested.delete(resultKey(task.job));
    const { outcome } = original;
    if (outcome) for (const key of task.outcomeKeys) this.#outcomes.set(key, outcome);
    original.outcomeKeys.push(...task.outcomeKeys);
    // A callback cannot be waited for by its own batch.
    original.batches.push(...task.batches.filter((batch) => batch !== original.job.fields.after_batch));
  }

  #refuse(task: Task): void {
    const { job, entryId: id } = task;
    const error = `the id ${job.id} is taken by a job of another type or key`;
    this.#contested.add(resultKey(job));
    this.#store(task, outcomeKeys({ ...job, id }), { id, state: "dead", error, attempts: 0 });
  }

  #makeWayFor(task: Task): void {
    const isEarlier = ({ job }: Task) => resultKey(job) === resultKey(task.job);
    const earlier = take(this.#waiting, isEarlier) ?? take(this.#held, isEarlier);
    if (!earlier) return;
    earlier.execution?.runner.close();
    task.firstEntryId = earlier.firstEntryId;
    task.batches.push(...earlier.batches);
    task.outcomeKeys.push(...earlier.outcomeKeys);
  }

  #toTask(job: EnqueuedJob): Task {
    const entryId = hasOwnId(job) ? `${++this.#entries}-0` : job.id;
    return { job, entryId, firstEntryId: entryId, batches: [job.fields.batch], outcomeKeys: outcomeKeys(job) };
  }

  next(): Task | undefined {
    const awaitsBatch = ({ queue, fields: { after_batch } }: EnqueuedJob) =>
      after_batch &&
      [...this.#waiting, ...this.#suspended, ...this.#held].some(
        ({ job, batches }) => job.queue === queue && batches.includes(after_batch),
      );
    const awaitsId = (job: EnqueuedJob) => this.#suspended.some((task) => resultKey(task.job) === resultKey(job));
    const chosen = mostUrgent(this.#waiting, (job) => !awaitsBatch(job) && !awaitsId(job));
    return (
      take(this.#waiting, (task) => task === chosen) ??
      take(this.#suspended, (task) => task.execution?.runner.hasNewSignals === true)
    );
  }

  totals({ queue, fields: { after_batch: name } }: EnqueuedJob): FinishedBatch | undefined {
    if (name === undefined) return undefined;
    const members = this.#ended.filter((member) => member.queue === queue && member.batch === name);
    const count = (state: string) => members.filter((member) => member.state === state).length;
    return {
      name,
      succeeded: count("succeeded"),
      dead: count("dead"),
      cancelled: count("cancelled"),
      expired: count("expired"),
    };
  }

  #end(task: Task, { state, end, runs }: Progress): void {
    const key = resultKey(task.job);
    const isNewest = (this.#holders.get(key) ?? task) === task;
    const keys = task.outcomeKeys.filter((each) => isNewest || each !== key);
    this.#store(task, keys, { ...end, id: task.job.id, state });
    if (isNewest && (state !== "succeeded" || task.job.fields["ackline.dedup_ttl"] === "0ms"))
      this.#holders.delete(key);
    const last = runs.filter(({ id }) => id === task.job.id).at(-1);
    for (const followUp of last?.followUps ?? []) this.enqueue(followUp);
  }

  endChild(
    { queue, batch }: Pick<RunMessage, "queue" | "batch">,
    outcome: StoredOutcome,
    followUps: EnqueuedJob[],
  ): void {
    this.#outcomes.set(resultKey({ queue, id: outcome.id }), serialize(outcome, "outcome"));
    this.#ended.push({ queue, batch, state: outcome.state });
    for (const followUp of followUps) this.enqueue(followUp);
  }

  #store(task: Task, keys: string[], members: { id: string; state: string; [name: string]: unknown }): void {
    const { job, entryId: entry_id, firstEntryId: first_entry_id } = task;
    const named = { entry_id, first_entry_id, type: job.type, key: job.fields.key };
    const tags = job.fields["ackline.tags"]?.split(",");
    task.outcome = serialize({ finished_at: new Date().toISOString(), ...members, ...named, tags }, "outcome");
    for (const key of keys) this.#outcomes.set(key, task.outcome);
    this.#ended.push({ queue: job.queue, batch: job.fields.batch, state: members.state });
  }
}

function outcomeKeys(job: EnqueuedJob): string[] {
  const { reply_to } = job.fields;
  return reply_to ? [resultKey(job), `{${job.queue}}:reply:${reply_to}`] : [resultKey(job)];
}

function resultKey({ id, queue }: { id: string; queue: string }): string {
  return `{${queue}}:result:${id}`;
}

function take(tasks: Task[], matches: (task: Task) => boolean): Task | undefined {
  const index = tasks.findIndex(matches);
  return index === -1 ? undefined : tasks.splice(index, 1)[0];
}
