import { refusedClass } from "./unsupported.js";

export { QueueBase } from "./base.js";
export { DelayedError, RateLimitError, UnrecoverableError, UnsupportedError, WaitingError } from "./errors.js";
export { QueueGetters } from "./getters.js";
export { Job } from "./job.js";
export { configureNest } from "./nest.js";
export { Queue } from "./queue.js";
export { QueueEvents } from "./queue-events.js";
export type * from "./types.js";
export { Worker, type WorkerListener } from "./worker.js";

// They can be imported, as a framework does, and throw when they are used.
export const FlowProducer = refusedClass("FlowProducer", "Use Ackline's workflows or batches");
export const WaitingChildrenError = refusedClass("WaitingChildrenError");
export const QueueEventsProducer = refusedClass("QueueEventsProducer");
export const JobScheduler = refusedClass("JobScheduler", "Use queue.upsertJobScheduler");
export const Repeat = refusedClass("Repeat", "Use queue.upsertJobScheduler");
export const RedisConnection = refusedClass("RedisConnection");
