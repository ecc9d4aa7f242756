// Gives each run a span of OpenTelemetry, in the trace of its producer.
//
// Every copy of @opentelemetry/api 1.x shares the two symbols below. Going through them finds the application's SDK
// wherever that is installed or bundled.

import { describe } from "../trace.js";
import { messagingAttributes, parseTraceparent, type Start, type TracedJob, type TraceOptions } from "./types.js";

const API = Symbol.for("opentelemetry.js.api.1");
const SPAN = Symbol.for("OpenTelemetry Context Key SPAN");
const CONSUMER = 4;
const ERROR = 2;

interface Span {
  spanContext(): { traceId: string; spanId: string; traceFlags: number; traceState?: { serialize(): string } };
  recordException(exception: object): void;
  setStatus(status: { code: number; message?: string }): void;
  end(): void;
}

interface Context {
  getValue(key: symbol): unknown;
  setValue(key: symbol, value: unknown): Context;
  deleteValue(key: symbol): Context;
}

interface Registered {
  context?: { active(): Context; with(context: Context, work: () => void): void };
  trace?: {
    getTracer(name: string): { startSpan(name: string, options: object, context?: Context): Span };
    getDelegate?(): { forceFlush?(): Promise<void> };
  };
}

function registered(): Registered | undefined {
  return (globalThis as { [API]?: Registered })[API];
}

export function activeSpan(): Span | undefined {
  return registered()?.context?.active().getValue(SPAN) as Span | undefined;
}

export function traceOptions(): TraceOptions | undefined {
  const span = activeSpan()?.spanContext();
  if (!span || /^0+$/.test(span.traceId)) return undefined;
  return {
    traceparent: `00-${span.traceId}-${span.spanId}-${span.traceFlags.toString(16).padStart(2, "0")}`,
    tracestate: span.traceState?.serialize() || undefined,
  };
}

export function traceRun(job: TracedJob, start: Start): void {
  const { trace, context } = registered() ?? {};
  if (!trace) {
    start(() => {});
    return;
  }
  const producer = parseTraceparent(job.traceparent);
  const remote = producer && { ...producer, isRemote: true, traceState: toTraceState(job.tracestate ?? "") };
  const outside = context?.active().deleteValue(SPAN);
  const parent = remote ? outside?.setValue(SPAN, { spanContext: () => remote, isRecording: () => false }) : outside;
  const attributes = {
    ...messagingAttributes(job),
    "messaging.operation.type": "process",
    "ackline.attempt": job.attempt,
  };
  const span = trace.getTracer("ackline").startSpan(job.type ?? job.queue, { kind: CONSUMER, attributes }, parent);
  const run = () =>
    start((failure) => {
      if (failure) {
        const { class: name, message, trace: stack } = describe(failure.thrown);
        span.recordException({ name, message, stack });
        span.setStatus({ code: ERROR, message: name });
      }
      span.end();
    });
  if (context && parent) context.with(parent.setValue(SPAN, span), run);
  else run();
}

export async function flush(): Promise<void> {
  await registered()?.trace?.getDelegate?.().forceFlush?.();
}

function toTraceState(text: string): object {
  const members = text.split(/\s*,\s*/).filter(Boolean);
  const without = (key: string) => members.filter((member) => !member.startsWith(`${key}=`));
  return {
    get: (key: string) => members.find((member) => member.startsWith(`${key}=`))?.slice(key.length + 1),
    set: (key: string, value: string) => toTraceState([`${key}=${value}`, ...without(key)].join(",")),
    unset: (key: string) => toTraceState(without(key).join(",")),
    serialize: () => members.join(","),
  };
}
