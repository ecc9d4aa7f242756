import type { Context } from "../context.js";
import { currentTurn } from "../durable/activity.js";
import { CancelledError } from "../errors.js";
import type { FollowUp } from "../fields.js";
import type { LogLevel } from "../job.js";
import { parse } from "../json.js";
import type { Channel, RunMessage } from "../messages.js";
import type { Requests } from "../requests.js";
import { type Dispatch, Run } from "../run.js";

/** The message that ends a run. */
export interface Ending {
  op: "done" | "fail" | "snooze" | "suspend";
  output?: unknown;
  output_base64?: string;
  output_error?: string;
  follow_ups?: FollowUp[];
  error?: { message: string };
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

  function send(line: string): void {
    const sent = parse(line) as Sent;
    if (sent.op === "progress") kept.progress.push(sent.value);
    else if (sent.op === "log") kept.logs.push({ level: sent.level, message: sent.message });
    else if (sent.op === "checkpoint") {
      kept.checkpoint = sent.value;
      requests.answer({ request: sent.request });
    } else onDurable(line, sent);
  }
  const channel: Channel = { requests, send, sendLater: send, flush() {} };
  const run = new Run(message, channel, currentTurn());

  const cancel = () => run.cancel(signal?.reason instanceof CancelledError ? signal.reason.reason : "cancelled");
  if (signal?.aborted) cancel();
  signal?.addEventListener("abort", cancel);
  const end = (line: string) => {
    signal?.removeEventListener("abort", cancel);
    onEnd(line, { ...kept, ending: parse(line) as Ending });
  };
  void context(() => run.callAcklineHandler(dispatch, end));
}
