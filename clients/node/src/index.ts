export { App, type AppOptions, type Handler, type HandlerOptions } from "./app.js";
export { connectRedis, type RedisLibrary } from "./connect/index.js";
export type { HandlerSettings } from "./declaration.js";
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
export { type Outcome, OutputUnavailableError } from "./outcome.js";
export { type NewJob, Queue, type QueueOptions } from "./queue.js";
export type { RedisClient } from "./redis.js";
export type { Ticket } from "./tickets.js";
export type { AnyJobs, JobTypes } from "./types.js";
export type { WaitOptions } from "./wait.js";
export type { Candidates, ChildJob, ChildOptions, StepOptions, StepResult, Winner, Workflow } from "./workflow.js";
