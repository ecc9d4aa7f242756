import { checkCount, checkKnown, checkSpanOrZero } from "../checks.js";
import { DisableKeyError, PermanentError, RetryError, Snooze } from "../errors.js";
import { parse } from "../json.js";
import { checkSize, serialize } from "../serialize.js";
import type { StepOptions } from "../workflow.js";
import { restoreFailure } from "./restore-failure.js";
import type { Request, Session } from "./session.js";
import { runInStep } from "./step-scope.js";
import { storeFailure } from "./store-failure.js";

/** Gives a step's stored result or failure, or else calls its function for as long as the worker says so. */
export async function performStep(
  session: Session,
  name: string,
  work: () => unknown,
  options: StepOptions,
): Promise<unknown> {
  let reply = await session.ask("step", name, toMembers(name, options));
  if (reply.status === "ready") return reply.value;
  if (reply.status === "failed") throw restoreFailure(reply.value);

  const step = `"step":${JSON.stringify(reply.step)}`;
  let json = "null";
  let failure: unknown;
  async function attempt(): Promise<Request> {
    try {
      json = toJson(name, await runInStep(session, name, work));
      return ["save_step", `${step},"value":${json}`];
    } catch (thrown) {
      failure = thrown;
      return ["fail_step", `${step},"value":${storeFailure(thrown)}${toRetryMembers(thrown)}`];
    }
  }
  while (reply.status === "run") reply = await session.runStep(attempt);
  if (reply.status === "failed") throw failure;
  return parse(json);
}

function toMembers(name: string, options: StepOptions): string {
  checkKnown(options, ["maxAttempts", "backoff", "maxBackoff"]);
  const { maxAttempts, backoff, maxBackoff } = options;
  if (maxAttempts === undefined && (backoff !== undefined || maxBackoff !== undefined)) {
    throw new TypeError("A step's backoff and maxBackoff need maxAttempts");
  }
  return JSON.stringify({
    name,
    max_attempts: maxAttempts === undefined ? undefined : checkCount(maxAttempts, "maxAttempts"),
    backoff: backoff === undefined ? undefined : `${checkSpanOrZero(backoff, "backoff")}ms`,
    max_backoff: maxBackoff === undefined ? undefined : `${checkSpanOrZero(maxBackoff, "maxBackoff")}ms`,
  }).slice(1, -1);
}

function toRetryMembers(thrown: unknown): string {
  // A snooze and a disabled key are meant for the whole job, so the worker ends the run with them.
  if (thrown instanceof Snooze) return `,"delay":"${thrown.delay}ms","throttle":${thrown.throttle}`;
  if (thrown instanceof DisableKeyError) return ',"disable_key":true';
  if (thrown instanceof PermanentError) return ',"permanent":true';
  return thrown instanceof RetryError ? `,"retry_in":"${thrown.retryIn}ms"` : "";
}

function toJson(name: string, result: unknown): string {
  try {
    return checkSize(serialize(result, "result"), "result", 1024);
  } catch (error) {
    // A retry would repeat the step's effects, and then fail in the same way.
    throw new PermanentError(`The result of the step "${name}" cannot be stored: ${(error as Error).message}`);
  }
}
