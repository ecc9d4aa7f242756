// The options that ackline/bullmq supports, under BullMQ's names. Durations are in milliseconds, unless noted.

import type { Job } from "./job.js";

// biome-ignore lint/suspicious/noExplicitAny: BullMQ's default, on which existing code relies.
export type Any = any;

/** The options of ioredis, perhaps with a `url`, or a client. */
export type ConnectionOptions = object;
export type RedisOptions = Record<string, Any>;

export type FinishedStatus = "completed" | "failed";
export type JobState = FinishedStatus | "active" | "delayed" | "prioritized" | "waiting" | "waiting-children";
export type JobType = JobState | "paused" | "wait";
export type JobProgress = string | boolean | number | object;

export interface KeepJobs {
  /** In seconds. */
  age?: number;
  count?: number;
  /** The most jobs to remove at a time. */
  limit?: number;
}

export interface BackoffOptions {
  type: "fixed" | "exponential" | (string & {});
  delay?: number;
  /** From 0 to 1: the part of the delay that chance can take off. */
  jitter?: number;
}

export interface DeduplicationOptions {
  id: string;
  ttl?: number;
  extend?: boolean;
  replace?: boolean;
}

export interface RepeatOptions {
  pattern?: string;
  tz?: string;
  utc?: boolean;
  every?: number;
  immediately?: boolean;
  key?: string;
  jobId?: string;
}

export interface DefaultJobOptions {
  timestamp?: number;
  priority?: number;
  delay?: number;
  attempts?: number;
  backoff?: number | BackoffOptions;
  removeOnComplete?: boolean | number | KeepJobs;
  removeOnFail?: boolean | number | KeepJobs;
  keepLogs?: number;
  stackTraceLimit?: number;
  sizeLimit?: number;
}

export interface JobsOptions extends DefaultJobOptions {
  jobId?: string;
  repeat?: RepeatOptions;
  deduplication?: DeduplicationOptions;
  debounce?: DeduplicationOptions;
}

export type BaseJobOptions = Omit<JobsOptions, "deduplication" | "debounce">;
export type BulkJobOptions = Omit<JobsOptions, "repeat">;
export type JobSchedulerTemplateOptions = Omit<DefaultJobOptions, "delay">;

export interface JobSchedulerJson<Data = Any> {
  key: string;
  name: string;
  /** The `jobId` of a repeatable job. */
  id?: string;
  pattern?: string;
  tz?: string;
  every?: number;
  next?: number;
  template?: { data?: Data; opts?: JobSchedulerTemplateOptions };
}

export type RepeatableJob = JobSchedulerJson;

export interface QueueBaseOptions {
  connection?: ConnectionOptions;
  prefix?: string;
  skipVersionCheck?: boolean;
  skipWaitingForReady?: boolean;
}

export interface QueueOptions extends QueueBaseOptions {
  defaultJobOptions?: DefaultJobOptions;
  skipMetasUpdate?: boolean;
}

export interface RateLimiterOptions {
  max: number;
  duration: number;
}

/** Returns the delay before the next attempt, or -1 to fail the job. */
export type BackoffStrategy = (
  attemptsMade: number,
  type?: string,
  error?: Error,
  job?: Job,
) => number | Promise<number>;

export interface WorkerOptions extends QueueBaseOptions {
  name?: string;
  autorun?: boolean;
  concurrency?: number;
  limiter?: RateLimiterOptions;
  removeOnComplete?: KeepJobs;
  removeOnFail?: KeepJobs;
  maxStalledCount?: number;
  lockDuration?: number;
  settings?: { backoffStrategy?: BackoffStrategy };
  /** This and the next four tune mechanisms that Ackline does not have. Each gets a warning. */
  stalledInterval?: number;
  lockRenewTime?: number;
  drainDelay?: number;
  runRetryDelay?: number;
  maximumRateLimitDelay?: number;
}

export type Processor<Data = Any, Result = Any, Name extends string = string> = (
  job: Job<Data, Result, Name>,
  token?: string,
  signal?: AbortSignal,
) => Promise<Result> | Result;
