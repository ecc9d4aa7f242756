// Gives each run a scope and a transaction in Sentry, and reports its failure.

import { AsyncResource } from "node:async_hooks";
import { warnOnce } from "../warnings.js";
import { messagingAttributes, parseTraceparent, type Start, type TracedJob, type TraceOptions } from "./types.js";

interface Scope {
  clearBreadcrumbs(): void;
  setContext(name: string, context: object): void;
}

interface Span {
  setStatus(status: { code: number; message?: string }): void;
  end(): void;
}

/** What version 8 and later of every SDK have. */
interface Sdk {
  getClient(): unknown;
  getTraceData(): { "sentry-trace"?: string; baggage?: string };
  withIsolationScope(work: (scope: Scope) => void): void;
  continueTrace(headers: { sentryTrace?: string; baggage?: string }, work: () => void): void;
  startSpanManual(options: object, work: (span: Span) => void): void;
  captureException(thrown: unknown, hint: object): void;
  flush(timeout: number): Promise<unknown>;
}

const PACKAGES = ["@sentry/node", "@sentry/nestjs", "@sentry/nextjs", "@sentry/core"];

let sdk: Sdk | null | undefined;

/** Names the module of Sentry's SDK. It is needed only where Ackline cannot find that by itself, as in a bundle. */
export function useSentry(module: object): void {
  if (!isSdk(module)) throw new TypeError("Expected the module of a Sentry SDK, of version 8.25 or later");
  sdk = module;
}

function isSdk(module: object): module is Sdk {
  return ["getTraceData", "withIsolationScope", "startSpanManual"].every((name) => name in module);
}

/** The SDK, if the application has set it up. Nothing is loaded otherwise. */
function current(): Sdk | undefined {
  if (sdk === undefined && "__SENTRY__" in globalThis) sdk = load();
  return sdk?.getClient() ? sdk : undefined;
}

function load(): Sdk | null {
  for (const name of PACKAGES) {
    try {
      const module: object = require(require.resolve(name, { paths: [process.cwd(), __dirname] }));
      if (isSdk(module)) return module;
    } catch {
      // The application has another of them.
    }
  }
  warnOnce("Sentry is loaded, but Ackline cannot find its module, and so reports nothing. Call useSentry(Sentry)");
  return null;
}

export function traceOptions(): TraceOptions | undefined {
  const { "sentry-trace": trace, baggage } = current()?.getTraceData() ?? {};
  return trace ? { meta: { "sentry-trace": trace, ...(baggage && { "sentry-baggage": baggage }) } } : undefined;
}

export function traceRun(job: TracedJob, start: (finish: Parameters<Start>[0], span?: object) => void): void {
  const sentry = current();
  if (!sentry) {
    start(() => {});
    return;
  }
  const { id, queue, type, attempt } = job;
  const attributes = { ...messagingAttributes(job), "messaging.message.retry.count": attempt - 1 };
  const options = { name: type ?? queue, op: "queue.process", forceTransaction: true, attributes };
  const run = (span: Span) => {
    const finish: Parameters<Start>[0] = (failure) => {
      if (failure) sentry.captureException(failure.thrown, { mechanism: { type: "ackline", handled: false } });
      span.setStatus(failure ? { code: 2, message: "internal_error" } : { code: 1 });
      span.end();
    };
    start(AsyncResource.bind(finish), span);
  };
  sentry.withIsolationScope((scope) => {
    scope.clearBreadcrumbs();
    scope.setContext("job", { id, queue, type, attempt });
    sentry.continueTrace(headersOf(job), () => sentry.startSpanManual(options, run));
  });
}

export async function flush(): Promise<void> {
  await current()?.flush(2000);
}

function headersOf({ meta, traceparent }: TracedJob): { sentryTrace?: string; baggage?: string } {
  const parent = parseTraceparent(traceparent);
  const sentryTrace =
    meta?.["sentry-trace"] ?? (parent && `${parent.traceId}-${parent.spanId}-${parent.traceFlags & 1}`);
  return { sentryTrace, baggage: meta?.["sentry-baggage"] };
}
