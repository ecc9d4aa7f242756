import { isDeepStrictEqual } from "node:util";
import type { FollowUp } from "../fields.js";
import { parse } from "../json.js";
import type { RunMessage } from "../messages.js";
import type { Reply } from "../requests.js";
import type { Sent } from "./perform.js";

export interface SentSignal {
  queue: string;
  jobId: string;
  name: string;
  payload: unknown;
}

type Addressee = Pick<RunMessage, "queue" | "id">;

/** @internal The signals that a test has sent, and that no wait has returned yet. */
export class Signals {
  readonly #entries: { signal: SentSignal; fields: FollowUp["fields"]; isDelivered: boolean }[] = [];

  get list(): SentSignal[] {
    return this.#entries.map(({ signal }) => signal);
  }

  add(queue: string, fields: FollowUp["fields"]): void {
    const { "ackline.job": jobId = "", "ackline.signal": name = "", payload = "null" } = fields;
    this.#entries.push({ signal: { queue, jobId, name, payload: parse(payload) }, fields, isDelivered: false });
  }

  /** Returns the fields of the new signals for these jobs. A later job with one of their ids does not get them. */
  deliver(isAddressee: (job: Addressee) => boolean): FollowUp["fields"][] {
    const due = this.#entries.filter(
      ({ signal, isDelivered }) => !isDelivered && isAddressee({ queue: signal.queue, id: signal.jobId }),
    );
    for (const entry of due) entry.isDelivered = true;
    return due.map(({ fields }) => fields);
  }

  remove(received: SentSignal): void {
    const index = this.#entries.findIndex(
      ({ signal, isDelivered }) => isDelivered && isDeepStrictEqual(signal, received),
    );
    if (index !== -1) this.#entries.splice(index, 1);
  }
}

/** @internal Watches one job's waits, and takes each signal off the list when a wait returns it for the first time. */
export class Receipts {
  readonly #signals: Signals;
  readonly #addressee: Pick<SentSignal, "queue" | "jobId">;
  /** The name of each wait of this run, by its request. */
  readonly #waits = new Map<number, string | undefined>();
  /** How many signals of each name this run has had, and the most that any run has had. */
  readonly #inThisRun = new Map<string, number>();
  readonly #inAnyRun = new Map<string, number>();

  constructor(signals: Signals, queue: string, jobId: string) {
    this.#signals = signals;
    this.#addressee = { queue, jobId };
  }

  rewind(): void {
    this.#waits.clear();
    this.#inThisRun.clear();
  }

  requested({ op, request, name }: Sent): void {
    if (op === "wait_for_signal") this.#waits.set(request, name);
    // The reply names the winner.
    if (op === "first") this.#waits.set(request, undefined);
  }

  replied({ request, value }: Reply): void {
    const received = value as { name: string; payload?: unknown } | null | undefined;
    if (!this.#waits.has(request) || received?.payload === undefined) return;
    const name = this.#waits.get(request) ?? received.name;
    const count = (this.#inThisRun.get(name) ?? 0) + 1;
    this.#inThisRun.set(name, count);
    if (count <= (this.#inAnyRun.get(name) ?? 0)) return;
    this.#inAnyRun.set(name, count);
    this.#signals.remove({ ...this.#addressee, name, payload: received.payload });
  }
}
