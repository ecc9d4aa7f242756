// Adds one queue's jobs in the order of the calls. Those that come while a request is under way share the next one.

import { hasStatus } from "../admin/api.js";
import { type Fields, toApiJob } from "../fields.js";
import { type Backend, inGroups } from "./backend.js";
import { type Added, addDeduplicated } from "./deduplication.js";
import { deduplicationOf } from "./options.js";
import { type JobRecord, stateOf } from "./records.js";
import type { JobsOptions } from "./types.js";

const MAX_JOBS = 500;
const MAX_BYTES = 2 ** 20;

interface Pending {
  fields: Fields;
  options: JobsOptions;
  resolve(added: Added): void;
  reject(error: unknown): void;
}

export class Producer {
  readonly #backend: Backend;
  #pending: Pending[] = [];
  #sending: Promise<void> | undefined;

  constructor(backend: Backend) {
    this.#backend = backend;
  }

  /** Resolves with the new job, or with the one that it is a duplicate of. */
  add(fields: Fields, options: JobsOptions): Promise<Added> {
    return new Promise((resolve, reject) => {
      this.#pending.push({ fields, options, resolve, reject });
      this.#sending ??= Promise.resolve().then(() => this.#sendAll());
    });
  }

  async idle(): Promise<void> {
    await this.#sending;
  }

  async #sendAll(): Promise<void> {
    while (this.#pending.length > 0) {
      const jobs = this.#pending;
      this.#pending = [];
      let outage: unknown;
      for (const batch of batches(jobs)) {
        try {
          // Each would take as long again to fail.
          if (outage) throw outage;
          await this.#send(await this.#withoutKept(batch));
        } catch (error) {
          if (hasStatus(error, 503)) outage = error;
          for (const { reject } of batch) reject(error);
        }
      }
    }
    this.#sending = undefined;
  }

  /** In BullMQ, an id is taken for exactly as long as its job exists, even if that has failed. */
  async #withoutKept(batch: Pending[]): Promise<Pending[]> {
    if (!batch[0]?.options.jobId) return batch;
    const records = await inGroups(batch, async ({ options }) => {
      const record = await this.#backend.find<JobRecord>(["jobs", String(options.jobId)]);
      if (stateOf(record) !== "unknown") return record;
      // Its worker has yet to remove it.
      if (record?.state === "succeeded") await this.#backend.remove(record);
      return undefined;
    });
    return batch.filter((job, index) => {
      const record = records[index];
      if (record) job.resolve(record);
      return !record;
    });
  }

  async #send(batch: Pending[]): Promise<void> {
    const [first] = batch;
    if (!first) return;
    if (deduplicationOf(first.options)) {
      first.resolve(await addDeduplicated(this.#backend, first.fields, first.options));
      return;
    }
    try {
      const body = { jobs: batch.map(({ fields }) => toApiJob(fields)) };
      const { jobs } = await this.#backend.request<{ jobs: Added[] }>("POST", ["bulk"], {}, body);
      for (const [index, added] of jobs.entries()) batch[index]?.resolve(added);
    } catch (error) {
      if (!hasStatus(error, 409) || !first.options.jobId) throw error;
      // The id belongs to a job with another name. To BullMQ, that is a duplicate like any other.
      await inGroups(batch.slice(0, error.added + 1), async ({ options, resolve }) => {
        const id = String(options.jobId);
        resolve((await this.#backend.job(id)) ?? { id });
      });
      await this.#send(batch.slice(error.added + 1));
    }
  }
}

/** Either all the jobs of a batch have ids or none has, since a conflict's reply does not name those before it. */
function* batches(jobs: Pending[]): Generator<Pending[]> {
  let batch: Pending[] = [];
  let bytes = 0;
  for (const job of jobs) {
    const size = job.fields.reduce((sum, [, value]) => sum + value.length, 0);
    const first = batch[0]?.options;
    const fits = batch.length < MAX_JOBS && bytes + size <= MAX_BYTES;
    if (first && !(fits && !first.jobId === !job.options.jobId && ![first, job.options].some(deduplicationOf))) {
      yield batch;
      batch = [];
      bytes = 0;
    }
    batch.push(job);
    bytes += size;
  }
  if (batch.length > 0) yield batch;
}
