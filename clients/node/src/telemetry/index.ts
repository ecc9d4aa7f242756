// Reports to Sentry and OpenTelemetry, if the application has set them up.

import { describe } from "../trace.js";
import { warnOnce } from "../warnings.js";
import * as otel from "./otel.js";
import * as sentry from "./sentry.js";
import type { Finish, Start, TracedJob, TraceOptions } from "./types.js";

/** Returns the options with the trace that the caller is in, unless they name one themselves. */
export function withTrace<Options extends TraceOptions>(options: Options): Options {
  let traced = options;
  guarded(() => {
    const w3c = options.traceparent === undefined && otel.traceOptions();
    if (w3c) traced = { ...traced, ...w3c };
    const own = options.meta?.["sentry-trace"] === undefined && sentry.traceOptions();
    if (own) traced = { ...traced, meta: { ...own.meta, ...options.meta } };
  });
  return traced;
}

/** Calls `start` exactly once, whatever an SDK does. */
export function traceRun(job: TracedJob, start: Start): void {
  let hasStarted = false;
  function startOnce(...finishes: Finish[]): void {
    if (hasStarted) return;
    hasStarted = true;
    start((failure) => {
      for (const finish of finishes) guarded(() => finish(failure));
    });
  }
  guarded(() =>
    sentry.traceRun(job, (outer, span) => {
      // Where Sentry's spans are those of OpenTelemetry, the run has one already.
      if (span && span === otel.activeSpan()) startOnce(outer);
      else otel.traceRun(job, (inner) => startOnce(inner, outer));
    }),
  );
  startOnce();
}

/** Sends what the SDKs still hold, before the process exits. */
export async function flushTelemetry(): Promise<void> {
  await Promise.allSettled([sentry.flush(), otel.flush()]);
}

function guarded(work: () => void): void {
  try {
    work();
  } catch (error) {
    warnOnce(`Reporting to Sentry or OpenTelemetry has failed: ${describe(error).message}`);
  }
}
