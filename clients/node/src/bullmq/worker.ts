import { randomUUID } from "node:crypto";
import { captureContext } from "../context.js";
import { WorkerProcess } from "../embedded/process.js";
import { QueueBase } from "./base.js";
import { release } from "./deduplication.js";
import { RateLimitError, UnsupportedError } from "./errors.js";
import type { Job } from "./job.js";
import { checkWorkerOptions, toConfig, toHello } from "./launch.js";
import { deduplicationOf, toKeep } from "./options.js";
import type { Summary } from "./records.js";
import { Retention } from "./retention.js";
import { type Ending, holdQueue, Run } from "./run.js";
import { type Delivery, serveSlot } from "./slot.js";
import type { Any, JobProgress, Processor, WorkerOptions } from "./types.js";
import { refuseMembers } from "./unsupported.js";
import { leaveOutcome } from "./waiting.js";

/** `completed` and `failed` come once Redis has recorded that. */
export interface WorkerListener<Data = Any, Result = Any, Name extends string = string> {
  active: (job: Job<Data, Result, Name>, prev: string) => void;
  completed: (job: Job<Data, Result, Name>, result: Result, prev: string) => void;
  failed: (job: Job<Data, Result, Name> | undefined, error: Error, prev: string) => void;
  progress: (job: Job<Data, Result, Name>, progress: JobProgress) => void;
  stalled: (jobId: string, prev: string) => void;
  lockRenewalFailed: (jobIds: string[]) => void;
  error: (error: Error) => void;
  ready: () => void;
  drained: () => void;
  paused: () => void;
  resumed: () => void;
  closing: (message: string) => void;
  closed: () => void;
}

/** Removing a job can take longer than running it. New runs wait while this many have yet to be dealt with. */
const MAX_UNTIDIED = 1000;

/** Its processor runs in this process. A child process takes the jobs from Redis, and renews their leases. */
export class Worker<Data = Any, Result = Any, Name extends string = string> extends QueueBase<WorkerOptions> {
  readonly id: string = randomUUID();

  readonly #processor: Processor | undefined;
  readonly #newContext = captureContext();
  readonly #onError = (error: unknown) => void this.emit("error", error);
  readonly #retention = {
    succeeded: new Retention(this.backend, "succeeded", this.#onError),
    dead: new Retention(this.backend, "dead", this.#onError),
  };
  /** The child that takes jobs, and all that have not ended. */
  #process: WorkerProcess | undefined;
  readonly #processes = new Set<WorkerProcess>();
  /** The runs whose processors have not ended, and those that wait to start, as after a change of concurrency. */
  readonly #active = new Set<Run>();
  readonly #held: (() => void)[] = [];
  #announced = Promise.resolve();
  #unannounced = 0;
  #untidied = 0;
  #concurrency = 1;
  #isPaused = false;
  #running: { resolve(): void; reject(error: unknown): void } | undefined;

  constructor(name: string, processor?: Processor<Data, Result, Name> | null, opts?: WorkerOptions) {
    checkWorkerOptions(opts);
    if (processor && typeof processor !== "function") {
      throw new UnsupportedError("A sandboxed processor", "Import the file, and pass its function");
    }
    super(name, { concurrency: 1, autorun: true, maxStalledCount: 1, ...opts }, (event) => event === "locksRenewed");
    this.#processor = (processor ?? undefined) as Processor | undefined;
    this.concurrency = opts.concurrency ?? 1;
    if (processor && opts.autorun !== false) this.run().catch(this.#onError);
    // `run` reports a child that does not start.
    Promise.allSettled([this.#process?.ready, super.waitUntilReady()]).then(([child, redis]) => {
      if (this.closing || child.status === "rejected") return;
      if (redis.status === "rejected") this.#onError(redis.reason);
      else this.emit("ready");
    });
  }

  static RateLimitError(): Error {
    return new RateLimitError();
  }

  override on<Event extends keyof WorkerListener>(
    event: Event,
    listener: WorkerListener<Data, Result, Name>[Event],
  ): this {
    return super.on(event, listener);
  }

  override once<Event extends keyof WorkerListener>(
    event: Event,
    listener: WorkerListener<Data, Result, Name>[Event],
  ): this {
    return super.once(event, listener);
  }

  get concurrency(): number {
    return this.#concurrency;
  }

  set concurrency(concurrency: number) {
    if (typeof concurrency !== "number" || !(concurrency >= 1 && concurrency <= 100_000)) {
      throw new RangeError("concurrency must be a finite number greater than 0, and at most 100000");
    }
    if (Math.ceil(concurrency) === this.#concurrency) return;
    this.#concurrency = Math.ceil(concurrency);
    if (this.#process) this.#restart();
  }

  /** It resolves when the worker has been paused or closed. */
  async run(): Promise<void> {
    if (!this.#processor) throw new Error("No process function is defined.");
    if (this.#running) throw new Error("Worker is already running.");
    if (this.closing || this.#isPaused) return;
    await new Promise<void>((resolve, reject) => {
      this.#running = { resolve, reject };
      this.#restart();
    });
  }

  override async waitUntilReady(): Promise<void> {
    await Promise.all([this.#process?.ready, super.waitUntilReady()]);
  }

  isRunning(): boolean {
    return this.#running !== undefined;
  }

  isPaused(): boolean {
    return this.#isPaused;
  }

  /** Has this worker take no more jobs, and waits for its active ones. */
  async pause(doNotWaitActive = false): Promise<void> {
    if (this.#isPaused) return;
    this.#isPaused = true;
    const stopped = this.#stop(false).then(() => this.#isPaused && this.#endRun());
    if (!doNotWaitActive) await stopped;
    this.emit("paused");
  }

  async resume(): Promise<void> {
    if (!this.#isPaused || this.closing) return;
    this.#isPaused = false;
    if (this.#running) this.#restart();
    else if (this.#processor) this.run().catch(this.#onError);
    this.emit("resumed");
  }

  /** Waits for the active jobs, however long they take. With `force`, they go back to the queue at once. */
  override close(force = false): Promise<void> {
    const stopped = this.#stop(force);
    if (this.closing) return this.closing;
    this.closing = stopped.then(async () => {
      await Promise.all(Object.values(this.#retention).map((each) => each.close()));
      await this.backend.close();
      this.#endRun();
      this.emit("closed");
    });
    this.emit("closing", "closing queue");
    return this.closing;
  }

  /** Aborts the signal that the job's processor has got. Returns whether the job is active in this worker. */
  cancelJob(id: string, reason?: string): boolean {
    const run = [...this.#active].find(({ job }) => job.id === id);
    run?.controller.abort(reason);
    return run !== undefined;
  }

  cancelAllJobs(reason?: string): void {
    for (const { controller } of this.#active) controller.abort(reason);
  }

  /** Call it in the processor, and throw a `RateLimitError` next. */
  async rateLimit(milliseconds: number): Promise<void> {
    holdQueue(this.backend, milliseconds, "Worker.rateLimit");
  }

  /** Starts a child with the current settings. The one before it finishes its jobs. */
  #restart(): void {
    void this.#process?.stop();
    const { name, environment } = this.backend;
    const onRun = (delivery: Delivery) => {
      // A child can take one more job before it hears that it is to stop.
      if (this.#process === child) this.#newContext()(() => void this.#take(delivery));
      else delivery.send(JSON.stringify({ op: "snooze", run: delivery.message.run, delay: "0s", front: true }));
    };
    const child: WorkerProcess = new WorkerProcess({
      flags: [`--queue=${name}`, `--concurrency=${this.#concurrency}`],
      config: toConfig(name, this.opts),
      environment,
      serve: (socket) => serveSlot(socket, toHello(this.opts), onRun),
      onError: this.#onError,
    });
    this.#process = child;
    this.#processes.add(child);
    void child.ended.then(() => this.#processes.delete(child));
    child.ready.then(
      () => this.#checkDrained(),
      (error) => {
        this.#running?.reject(error);
        this.#running = undefined;
      },
    );
  }

  #endRun(): void {
    this.#running?.resolve();
    this.#running = undefined;
  }

  async #stop(force: boolean): Promise<void> {
    this.#process = undefined;
    await Promise.all([...this.#processes].map((child) => child.stop(force)));
    await this.#announced;
  }

  async #take(delivery: Delivery): Promise<void> {
    const run = new Run(this, delivery);
    const id = delivery.message.id;
    delivery.signal.addEventListener("abort", () => {
      if (delivery.signal.reason === "lost" && !this.closing) this.emit("lockRenewalFailed", [id]);
    });
    this.#unannounced++;
    while (this.#active.size >= this.#concurrency || this.#untidied >= MAX_UNTIDIED) {
      await new Promise<void>((resolve) => this.#held.push(resolve));
    }
    this.#active.add(run);
    if (delivery.message.crashes) this.emit("stalled", id, "active");
    const ending = await run.perform(this.#processor as Processor);
    this.#active.delete(run);
    this.#untidied++;
    this.#wakeHeld();

    const tidied = delivery.settled.then(async (told) => {
      const state = told === "unknown" ? await this.#lookUp(id, run.entryId) : told;
      if (state === "succeeded" || state === "dead") await this.#tidy(run, ending, state).catch(this.#onError);
      this.#untidied--;
      this.#wakeHeld();
      return state;
    });
    // The events keep the order in which the processors have ended.
    this.#announced = this.#announced.then(async () => this.#announce(run.job, ending, await tidied));
  }

  /** For when Redis's reply to the end of a run has been lost. */
  async #lookUp(id: string, entryId: string): Promise<string> {
    const found = await this.backend.find<Summary>(["jobs", id]).catch(this.#onError);
    return found?.entry_id === entryId ? found.state : "lost";
  }

  #wakeHeld(): void {
    for (const resolve of this.#held.splice(0)) resolve();
  }

  /** What follows a job's end, and comes before its event. */
  async #tidy({ job, entryId, notes }: Run, ending: Ending, state: "succeeded" | "dead"): Promise<void> {
    const deduplication = deduplicationOf(job.opts);
    if (deduplication && !deduplication.ttl)
      await release(this.backend, deduplication.id, entryId).catch(this.#onError);
    const option = state === "succeeded" ? "removeOnComplete" : "removeOnFail";
    const keep = toKeep(job.opts[option] ?? this.opts[option], option);
    if (keep?.count === undefined && keep?.age === undefined) return;
    const error = "error" in ending ? String(ending.error.message) : "The job has failed";
    const json = state === "succeeded" && "json" in ending ? `{"output":${ending.json}}` : JSON.stringify({ error });
    await leaveOutcome(this.backend, entryId, json, notes?.awaited).catch(this.#onError);
    await this.#retention[state].apply({ id: job.id as string, entry_id: entryId }, keep);
  }

  #announce(job: Job, ending: Ending, state: string): void {
    if (state === "succeeded" || state === "dead") job.finishedOn = Date.now();
    if (state === "succeeded" && "value" in ending) {
      job.attemptsMade++;
      job.returnvalue = ending.value;
      this.emit("completed", job, ending.value, "active");
    } else if ("error" in ending && (state === "dead" || state === "retrying")) {
      const { error } = ending;
      job.attemptsMade++;
      job.failedReason = error.message;
      if (error.stack) job.addTrace(error.stack);
      this.emit("failed", job, error, "active");
    }
    if (--this.#unannounced === 0) void this.#checkDrained();
  }

  async #checkDrained(): Promise<void> {
    if (this.listenerCount("drained") === 0 || !this.#process) return;
    const queue = await this.backend.queue().catch(this.#onError);
    if (queue?.counts.waiting === 0 && queue.counts.running === 0 && this.#unannounced === 0) this.emit("drained");
  }
}

refuseMembers(
  Worker.prototype,
  "Worker",
  "getNextJob processJob extendJobLocks startStalledCheckTimer delay",
  "repeat jobScheduler",
);
