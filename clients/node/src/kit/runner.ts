import type { Context } from "../context.js";
import type { Declaration } from "../declaration.js";
import type { FollowUp } from "../fields.js";
import type { RunMessage } from "../messages.js";
import type { StoredOutcome } from "../outcome.js";
import { type Reply, Requests } from "../requests.js";
import type { Dispatch } from "../run.js";
import { Engine, type EngineEvent, type EngineRun, type Report } from "./engine.js";
import type { EnqueuedJob } from "./jobs.js";
import { type Performed, perform, type Sent } from "./perform.js";
import { type RunResult, toResult } from "./results.js";
import { Receipts, type Signals } from "./signals.js";

/** What a runner needs from its kit. */
export interface Host {
  dispatch: Dispatch;
  hello: object;
  maxOutput: number;
  signals: Signals;
  declarationOf(type: string | null): Declaration | undefined;
  newContext(): Context;
  onChildEnded(child: Pick<RunMessage, "queue" | "batch">, outcome: StoredOutcome, followUps: EnqueuedJob[]): void;
}

/** How far a job has come. */
export interface Progress {
  /** Its runs on the way, and those of its children. */
  runs: RunResult[];
  state: RunResult["state"];
  /** The members of its outcome, if it has ended. */
  end: object;
  error?: string | null;
}

/** What lasts from one run of a job to the next. */
interface Known {
  queue: string;
  batch: string | null;
  generation: number;
  checkpoint: unknown;
  receipts: Receipts;
  report?: Report;
}

/** Calls the handlers of one job and its descendants. From the first durable message on, the engine says when. */
export class Runner {
  /** The names of the signals that the workflow and its descendants wait for at rest. */
  awaitedSignals: string[] = [];
  /** Whether a signal has come since the workflow last went on. */
  hasNewSignals = false;

  readonly #host: Host;
  readonly #signal: AbortSignal | undefined;
  readonly #requests = new Requests();
  readonly #jobs = new Map<string, Known>();
  #engine: Engine | undefined;
  /** The run that the kit has started by itself. */
  #first: RunMessage | undefined;
  #current: Known | undefined;
  /** The run that has just ended, until the engine has said what becomes of its job. */
  #performed: Performed | undefined;
  #runs: RunResult[] = [];

  constructor(host: Host, signal?: AbortSignal) {
    this.#host = host;
    this.#signal = signal;
  }

  get isWorkflow(): boolean {
    return this.#engine !== undefined;
  }

  /** The id of a descendant that has disabled its key. */
  get heldChild(): string | undefined {
    return [...this.#jobs].find(([, { report }]) => report?.state === "held")?.[0];
  }

  /** Performs a run without the engine. If the handler turns out to be a workflow, it goes on until that rests. */
  start(message: RunMessage, job: Omit<FollowUp, "queue">): Promise<Performed | Progress> {
    const { queue, id, attempt } = message;
    this.#first = message;
    this.#jobs.delete(id);
    return new Promise((resolve) => {
      const begin = () => resolve(this.command({ op: "begin", queue, id, attempt, job }));
      this.#perform(message, this.#know(message, 0), this.#signal, { begin, end: resolve });
    });
  }

  /** Gives the engine a command, and performs runs until the workflow is at rest. */
  async command(message: { op: string; [member: string]: unknown }): Promise<Progress> {
    this.#engine ??= new Engine(this.#host.hello, (event) => this.#receive(event));
    this.deliverSignals();
    this.hasNewSignals = false;
    const rest = await this.#engine.command(message);
    if (rest.outcome) this.close();
    const runs = this.#runs;
    this.#runs = [];
    this.awaitedSignals = [...this.#jobs.values()].flatMap(({ report }) => report?.waiting_for ?? []);
    const last = runs.filter(({ id }) => id === rest.id).at(-1);
    if (last?.state === "suspended") last.awaitedSignals = this.awaitedSignals;
    return { runs, state: rest.state, error: rest.error, end: rest.outcome ?? {} };
  }

  deliverSignals(): void {
    if (!this.#engine) return;
    for (const fields of this.#host.signals.deliver(({ queue, id }) => this.#jobs.get(id)?.queue === queue)) {
      this.#engine.send(JSON.stringify({ op: "signal", fields }));
      this.hasNewSignals = true;
    }
  }

  close(): void {
    this.#engine?.close();
    this.#jobs.clear();
  }

  #receive(event: EngineEvent): void {
    if (event.op === "run") this.#run(event);
    else if (event.op === "ran") this.#ran(event);
    else this.#reply(event);
  }

  #run(run: EngineRun): void {
    const known = this.#know(run, run.generation);
    const message = { ...run, checkpoint: known.checkpoint };
    const first = run.parent === null ? this.#first : undefined;
    if (first) {
      message.idempotency_key = first.idempotency_key + (run.generation === 0 ? "" : `-${run.generation}`);
      message.finished_batch = first.finished_batch;
    }
    this.#perform(message, known, first && this.#signal);
  }

  #reply(reply: Reply): void {
    this.#current?.receipts.replied(reply);
    this.#requests.answer(reply);
  }

  #ran(report: Report): void {
    const known = this.#jobs.get(report.id);
    // A child can be cancelled before its first run.
    if (!known) return;
    known.report = report;
    let result: RunResult | undefined;
    if (this.#performed?.message.id === report.id) {
      known.checkpoint = report.state === "retrying" ? null : this.#performed.checkpoint;
      result = toResult(this.#performed, report, this.#host.maxOutput);
      this.#runs.push(result);
      this.#performed = undefined;
    }
    if (report.parent && report.outcome) this.#host.onChildEnded(known, report.outcome, result?.followUps ?? []);
  }

  #know({ id, queue, batch, checkpoint }: RunMessage, generation: number): Known {
    let known = this.#jobs.get(id);
    if (known?.generation !== generation) {
      known = { queue, batch, generation, checkpoint, receipts: new Receipts(this.#host.signals, queue, id) };
      this.#jobs.set(id, known);
    }
    return known;
  }

  #perform(
    message: RunMessage,
    known: Known,
    signal: AbortSignal | undefined,
    withoutEngine?: { begin(): void; end(performed: Performed): void },
  ): void {
    this.#current = known;
    known.receipts.rewind();
    const onDurable = (line: string, sent: Sent) => {
      if (!this.#engine) withoutEngine?.begin();
      known.receipts.requested(sent);
      this.#engine?.send(line);
    };
    const onEnd = (line: string, performed: Performed) => {
      if (!this.#engine) return withoutEngine?.end(performed);
      this.#performed = performed;
      this.#engine.send(line);
    };
    const { dispatch, newContext } = this.#host;
    perform(message, { dispatch, context: newContext(), requests: this.#requests, signal, onDurable, onEnd });
  }
}
