import { type Channel, type RunMessage, returned, threw } from "../messages.js";
import { nameOf, type Origin } from "../origin.js";
import type { Reply } from "../requests.js";
import type { Activity } from "./activity.js";
import { currentBranch } from "./branch.js";
import { Branches } from "./branches.js";
import { CleanUp } from "./clean-up.js";
import { wrapCombinators } from "./combinators.js";

/** A request's `op`, and its own members as the inside of a JSON object. */
export type Request = [op: string, members: string];

/**
 * One run's durable requests and their replies. The worker makes every decision, so this only tells it when the run is
 * idle, and chooses when the run ends.
 */
export class Session {
  readonly #run: number;
  readonly #channel: Channel;
  readonly #origin: Origin;
  readonly #activity: Activity;
  /** Only the run that follows a cancel has one. */
  readonly #cleanUp: CleanUp | undefined;
  readonly #awaited = new Set<number>();
  /** The requests of code that has ended. Their replies only count as seen. */
  readonly #abandoned: number[] = [];
  readonly #namesInBranches = new Set<string>();
  /** It is `undefined` once the run has ended. */
  #end: ((line: string) => void) | undefined;
  /** How the code has ended, while steps are still under way. */
  #ending: { line: string; hasSucceeded: boolean } | undefined;
  #branches = this.#newBranches();
  #seen = 0;
  #stepsUnderWay = 0;
  #isSuspended = false;
  #hasEndedSuspended = false;
  #isIdleDue = false;
  #hasSaidBusy = false;
  #hasAnnouncedCleanUp = false;

  constructor(
    message: RunMessage,
    channel: Channel,
    origin: Origin,
    activity: Activity,
    end: ((line: string) => void) | undefined,
  ) {
    this.#run = message.run;
    this.#channel = channel;
    this.#origin = origin;
    this.#activity = activity;
    this.#cleanUp = message.cancelled ? new CleanUp() : undefined;
    this.#end = end;
    activity.onRest = () => this.#rest();
    if (end) origin.branches = () => (this.#isLeftBehind() ? undefined : this.#branches);
    wrapCombinators();
  }

  get isCleaningUp(): boolean {
    return this.#cleanUp?.isCaller ?? false;
  }

  /** Returns the promise that the workflow gets for an operation, which shows whether anything waits for it. */
  watch<Value>(operation: Promise<Value>): Promise<Value> {
    return this.#isLeftBehind() ? operation : this.#branches.operation(operation);
  }

  /** Resolves to the reply. It never settles if that suspends the job. */
  ask(op: string, name: string, members: string): Promise<Reply> {
    if (this.#isLeftBehind()) {
      this.#reportIfSuspended(name ? `come to the ${op} "${name}"` : `come to ${op}`);
      return never();
    }
    // A branch that has been named once has to be named at each later use, or it would pass for another.
    const branch = this.#activity.isLate || this.#namesInBranches.has(name) ? currentBranch() : undefined;
    if (branch !== undefined) {
      this.#namesInBranches.add(name);
      this.#branches.wakeLosers();
    }
    return this.#request(op, branch === undefined ? `,${members}` : `,${members},"branch":"${branch}"`);
  }

  /** Keeps the run from ending during a step's function, and sends the request that says how that went. */
  async runStep(attempt: () => Promise<Request>): Promise<Reply> {
    if (this.#isLeftBehind()) return never();
    this.#stepsUnderWay++;
    const [op, members] = await attempt();
    this.#stepsUnderWay--;
    const reply = this.#request(op, `,${members}`);
    // The step has had its effects, so its result must not wait for other code that may block or crash.
    this.#channel.flush();
    this.#stopIfEnded();
    return reply;
  }

  onCancel(work: () => unknown): void {
    this.#reportIfSuspended("come to onCancel");
    if (this.#isLeftBehind()) return;
    this.#cleanUp?.add(work);
    if (!this.#hasAnnouncedCleanUp) this.#channel.send(`{"op":"on_cancel","run":${this.#run}}`);
    this.#hasAnnouncedCleanUp = true;
  }

  /** Ends the run with the handler's line, once the steps under way have been sent and so will not run again. */
  handlerEnded(line: string, hasSucceeded: boolean): void {
    if (!this.#cleanUp?.hasBegun) this.#codeEnded(line, hasSucceeded);
  }

  /** Nothing may be awaiting a branch that the run has left behind, so a rejection there could end the process. */
  #isLeftBehind(): boolean {
    if (!this.#end || this.#ending) return true;
    return this.#cleanUp?.hasBegun === true && !this.#cleanUp.isCaller;
  }

  #reportIfSuspended(what: string): void {
    if (!this.#hasEndedSuspended) return;
    this.#channel.logError(
      `The code of ${nameOf(this.#origin)} has ${what} after its run was suspended or stopped, so that has no effect. ` +
        "It was waiting for something outside the workflow, such as a query or a timer. Put that in a step",
    );
  }

  #newBranches(): Branches {
    // With no request open, the worker has nothing to decide, and the next request brings an `idle` anyway.
    return new Branches(() => this.#awaited.size > 0 && this.#activity.awaitRest());
  }

  #request(op: string, members: string): Promise<Reply> {
    return new Promise((resolve) => {
      const request = this.#channel.requests.add((reply) => {
        this.#seen++;
        this.#isIdleDue = true;
        this.#activity.replied();
        if (!this.#awaited.delete(request)) return;
        if (reply.error || reply.status === "suspended") this.#isSuspended = true;
        else resolve(reply);
      });
      this.#awaited.add(request);
      this.#isIdleDue = true;
      this.#activity.awaitRest();
      // The worker does not answer before the `idle`, so the two can share a write.
      this.#channel.sendLater(`{"op":"${op}","run":${this.#run},"request":${request},"parallel":true${members}}`);
    });
  }

  #rest(): void {
    if (!this.#end || this.#ending) return;
    if (this.#isSuspended && this.#awaited.size === 0 && this.#stepsUnderWay === 0) {
      this.#codeEnded(`{"op":"suspend","run":${this.#run}}`, false);
      // A clean-up may have begun instead.
      this.#hasEndedSuspended = !this.#end;
      return;
    }
    const { isBusy } = this.#branches;
    if (!this.#isIdleDue && (isBusy === this.#hasSaidBusy || this.#awaited.size === 0)) return;
    this.#isIdleDue = false;
    this.#hasSaidBusy = isBusy;
    this.#channel.send(`{"op":"idle","run":${this.#run},"seen":${this.#seen}${isBusy ? ',"busy":true' : ""}}`);
  }

  #codeEnded(line: string, hasSucceeded: boolean): void {
    this.#reportIfSuspended(hasSucceeded ? "returned" : "thrown an error");
    this.#ending = { line, hasSucceeded };
    this.#stopIfEnded();
  }

  #stopIfEnded(): void {
    const end = this.#end;
    if (!end || !this.#ending) return;
    for (const request of this.#awaited) this.#abandoned.push(request);
    this.#awaited.clear();
    if (this.#stepsUnderWay > 0) return;

    if (this.#cleanUp && !this.#cleanUp.hasBegun && !this.#ending.hasSucceeded) {
      void this.#runCleanUp(this.#cleanUp, this.#ending.line);
      return;
    }
    this.#end = undefined;
    this.#origin.branches = undefined;
    this.#cleanUp?.end();
    for (const request of this.#abandoned) this.#channel.requests.forget(request);
    end(this.#ending.line);
  }

  async #runCleanUp(cleanUp: CleanUp, handlerLine: string): Promise<void> {
    const { error } = JSON.parse(handlerLine) as { error?: object };
    this.#branches = this.#newBranches();
    this.#ending = undefined;
    this.#isSuspended = false;
    cleanUp.begin();
    await this.#branches.operation(this.#request("clean_up", error ? `,"error":${JSON.stringify(error)}` : ""));
    await cleanUp.callAcklineCleanUp().then(
      () => this.#codeEnded(returned(this.#run, null, undefined), true),
      (thrown) => this.#codeEnded(threw(this.#run, thrown), false),
    );
  }
}

/** A new promise each time, since a shared one would keep every suspended handler in memory. */
export function never(): Promise<never> {
  return new Promise(() => {});
}
