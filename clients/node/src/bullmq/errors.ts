/** Throw it from a processor to fail the job, whatever attempts it has left. */
export class UnrecoverableError extends Error {
  override name = "UnrecoverableError";

  constructor(message = "bullmq:unrecoverable") {
    super(message);
  }
}

/** Throw it from a processor after `job.moveToDelayed`. */
export class DelayedError extends Error {
  override name = "DelayedError";

  constructor(message = "bullmq:movedToDelayed") {
    super(message);
  }
}

/** Throw it from a processor after `job.moveToWait`. */
export class WaitingError extends Error {
  override name = "WaitingError";

  constructor(message = "bullmq:movedToWait") {
    super(message);
  }
}

/** Throw it from a processor after `rateLimit`. The job runs again later, and uses no attempt. */
export class RateLimitError extends Error {
  override name = "RateLimitError";

  constructor(message = "bullmq:rateLimitExceeded") {
    super(message);
  }
}

/** The application has used a part of BullMQ that Ackline does not have. */
export class UnsupportedError extends Error {
  override name = "UnsupportedError";

  constructor(feature: string, advice?: string) {
    super(`${feature} is not supported by ackline/bullmq${advice ? `. ${advice}` : ""}`);
  }
}

/** @internal It goes by the name, since a framework may throw the class of the package `bullmq`. */
export function isA(thrown: unknown, kind: new () => Error): boolean {
  return thrown instanceof kind || (thrown as Error | undefined)?.name === new kind().name;
}
