export {
  Admin,
  type AdminOptions,
  type JobFilter,
  type JobSearch,
  type KeyOption,
  type Limits,
  type ScheduleOptions,
} from "./admin/admin.js";
export { AdminError } from "./admin/api.js";
export type { Counts, JobInfo, JobState, JobSummary, KeyInfo, QueueInfo, ScheduleInfo } from "./admin/records.js";
export { App, type AppOptions, type Handler, type HandlerOptions } from "./app.js";
export type { RedisSource } from "./connect/environment.js";
export { connectRedis, type RedisLibrary } from "./connect/index.js";
export type { HandlerSettings } from "./declaration.js";
export type { Worker, WorkerOptions } from "./embedded/worker.js";
export {
  CancelledError,
  type CancelReason,
  ChildFailedError,
  DisableKeyError,
  EnqueueManyError,
  PermanentError,
  RetryError,
  Snooze,
  UnknownOutcomeError,
  WaitTimeoutError,
} from "./errors.js";
export type { JobOptions, SignalOptions } from "./fields.js";
export type { FinishedBatch, Job, LogLevel } from "./job.js";
export type { AppEvents } from "./listeners.js";
export type { Middleware } from "./middleware.js";
export type { OutboxTicket, PostgresClient, SqlRunner } from "./outbox.js";
export { type Outcome, OutputUnavailableError } from "./outcome.js";
export { type EnqueueMiddleware, type NewJob, Queue, type QueueOptions } from "./queue.js";
export type { RedisClient } from "./redis.js";
export { useSentry } from "./telemetry/sentry.js";
export type { Ticket } from "./tickets.js";
export type { AnyJobs, JobTypes } from "./types.js";
export type { WaitOptions } from "./wait.js";
export type { Candidates, ChildJob, ChildOptions, StepOptions, StepResult, Winner, Workflow } from "./workflow.js";
