import type { Context } from "../context.js";
import { currentTurn } from "../durable/activity.js";
import { CancelledError } from "../errors.js";
import type { FollowUp } from "../fields.js";
import type { LogLevel } from "../job.js";
import { parse } from "../json.js";
import type { Channel, RunMessage } from "../messages.js";
import { origins } from "../origin.js";
import type { Requests } from "../requests.js";
import { type Dispatch, Run } from "../run.js";
import type { Description } from "../trace.js";

/** The message that ends a run. */
export interface Ending {
  op: "done" | "fail" | "snooze" | "suspend";
  output?: unknown;
  output_base64?: string;
  output_error?: string;
  follow_ups?: FollowUp[];
  error?: Description;
  permanent?: boolean;
  disable_key?: boolean;
  retry_in?: string;
  delay?: string;
  reason?: string;
  throttle?: boolean;
}

/** What a handler did in one run. */
export interface Performed {
  message: RunMessage;
  ending: Ending;
  checkpoint: unknown;
  progress: unknown[];
  logs: { level: LogLevel; message: string }[];
}

/** The members of a program's messages that the kit reads. Each op has only some of them. */
export interface Sent {
  op: string;
  request: number;
  name: string;
  value: unknown;
  level: LogLevel;
  message: string;
  delay?: string;
  throttle?: boolean;
  disable_key?: boolean;
}

export interface Surroundings {
  dispatch: Dispatch;
  context: Context;
  requests: Requests;
  signal: AbortSignal | undefined;
  onDurable(line: string, sent: Sent): void;
  onEnd(line: string, performed: Performed): void;
}

/** Calls a handler as a process of the pool would. It keeps the progress, the logs and the checkpoint. */
export function perform(message: RunMessage, surroundings: Surroundings): void {
  const { dispatch, context, requests, signal, onDurable, onEnd } = surroundings;
  const kept: Omit<Performed, "ending"> = { message, checkpoint: message.checkpoint, progress: [], logs: [] };
  let endingOfStep: Ending | undefined;

  function send(line: string): void {
    const sent = parse(line) as Sent;
    if (sent.op === "fail_step") endingOfStep ??= toEnding(sent);
    if (sent.op === "progress") kept.progress.push(sent.value);
    else if (sent.op === "log") kept.logs.push({ level: sent.level, message: sent.message });
    else if (sent.op === "checkpoint") {
      kept.checkpoint = sent.value;
      requests.answer({ request: sent.request });
    } else onDurable(line, sent);
  }
  function logError(text: string): void {
    kept.logs.push({ level: "error", message: text });
    // The test may have read the logs already.
    console.error(text);
  }
  const channel: Channel = { requests, send, sendLater: send, flush() {}, logError };
  const origin = { id: message.id, type: message.type, queue: message.queue, hasEnded: false };
  const run = new Run({ entry_id: `${Date.now()}-0`, ...message }, channel, origin, currentTurn());

  const cancel = () => run.cancel(signal?.reason instanceof CancelledError ? signal.reason.reason : "cancelled");
  if (signal?.aborted) cancel();
  signal?.addEventListener("abort", cancel);
  const end = (line: string) => {
    signal?.removeEventListener("abort", cancel);
    const ending = parse(line) as Ending;
    onEnd(line, { ...kept, ending: ending.op === "suspend" ? (endingOfStep ?? ending) : ending });
  };
  void context(() => origins.run(origin, () => run.callAcklineHandler(dispatch, end)));
}

/** How a `fail_step` has the worker end the run, if it does. */
function toEnding({ delay, throttle, disable_key, value }: Sent): Ending | undefined {
  const { message } = value as { message: string };
  if (delay !== undefined) return { op: "snooze", delay, throttle, reason: message || undefined };
  return disable_key ? { op: "fail", disable_key, error: { message } } : undefined;
}
