/** The options that carry a producer's trace. */
export interface TraceOptions {
  traceparent?: string | null;
  tracestate?: string | null;
  meta?: Readonly<Record<string, string>>;
}

export interface TracedJob extends TraceOptions {
  id: string;
  type: string | null;
  queue: string;
  attempt: number;
}

/** Ends a run's span. It gets what was thrown, if an error tracker should hear of that. */
export type Finish = (failure?: { thrown: unknown }) => void;

/** Starts the run, and does not wait for it: a workflow that suspends never settles. */
export type Start = (finish: Finish) => void;

export function messagingAttributes({ queue, id }: TracedJob): Record<string, string> {
  return { "messaging.system": "ackline", "messaging.destination.name": queue, "messaging.message.id": id };
}

export function parseTraceparent(text: string | null | undefined) {
  const [, traceId, spanId, flags] = /^[\da-f]{2}-([\da-f]{32})-([\da-f]{16})-([\da-f]{2})/.exec(text ?? "") ?? [];
  return traceId && spanId && flags ? { traceId, spanId, traceFlags: Number.parseInt(flags, 16) } : undefined;
}
