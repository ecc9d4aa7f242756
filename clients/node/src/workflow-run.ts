import { checkDelay, checkFunction, checkKnown, checkName } from "./checks.js";
import { ChildFailedError, PermanentError } from "./errors.js";
import { checkEach, type FollowUp, toFollowUp } from "./fields.js";
import { parse } from "./json.js";
import { type Channel, fitsInLine, type Reply, type RunMessage } from "./messages.js";
import { fromStored, hasOutput, type StoredOutcome } from "./outcome.js";
import { checkSize, serialize } from "./serialize.js";
import { checkOutsideStep, runInStep } from "./step-scope.js";
import type { ChildJob } from "./workflow.js";

/** The `Workflow` of one run. The worker makes every decision, so this only asks, and chooses when the run ends. */
export class WorkflowRun {
  readonly #message: RunMessage;
  readonly #channel: Channel;
  /** It is `undefined` once the run has ended. */
  #end: ((line: string) => void) | undefined;
  /** The line with which the handler has ended. */
  #ending: string | undefined;
  #suspended = false;
  #underWay = 0;

  constructor(message: RunMessage, channel: Channel, end: ((line: string) => void) | undefined) {
    this.#message = message;
    this.#channel = channel;
    this.#end = end;
  }

  async step(name: string, work: () => unknown): Promise<unknown> {
    this.#check("step", name);
    checkFunction(work, "A step's second argument");
    return this.#track(async () => {
      const reply = await this.#request("step", JSON.stringify({ name }).slice(1, -1));
      if (reply.status !== "run") return reply;
      const json = toJson(name, await runInStep(this, name, work));
      const saved = await this.#request("save_step", `"step":${JSON.stringify(reply.step)},"value":${json}`);
      return { ...saved, value: parse(json) };
    });
  }

  async sleep(name: string, duration: number): Promise<null> {
    this.#check("sleep", name);
    await this.#ask("sleep", { name, delay: `${checkDelay(duration, "The duration")}ms` });
    return null;
  }

  async call(name: string, job: ChildJob): Promise<unknown> {
    this.#check("call", name);
    return (await this.#call(name, [this.#toChild(job)]))[0];
  }

  async callAll(name: string, jobs: readonly ChildJob[]): Promise<unknown[]> {
    this.#check("callAll", name);
    if (!Array.isArray(jobs)) throw new TypeError("The jobs must be an array");
    return this.#call(
      name,
      checkEach(jobs, (job) => this.#toChild(job)),
    );
  }

  async waitForSignal(name: string, options: { timeout?: number } = {}): Promise<unknown> {
    this.#check("waitForSignal", name);
    checkKnown(options, ["timeout"]);
    const timeout = options.timeout === undefined ? undefined : `${checkDelay(options.timeout, "timeout")}ms`;
    return this.#ask("wait_for_signal", { name, timeout });
  }

  /** Ends the run with the handler's line, once the steps under way are stored and so will not run again. */
  finish(line: string): void {
    this.#ending = line;
    this.#endIfIdle();
  }

  #check(method: string, name: string): void {
    checkOutsideStep(this, `workflow.${method}`);
    checkName(name, "The name");
  }

  #toChild({ type, payload, ...options }: ChildJob): FollowUp {
    return toFollowUp(type, payload, options, this.#message.queue);
  }

  async #call(name: string, jobs: FollowUp[]): Promise<unknown[]> {
    const outcomes = ((await this.#ask("call", { name, jobs })) as StoredOutcome[]).map(fromStored);
    if (!outcomes.every(hasOutput)) throw new ChildFailedError(name, outcomes);
    return outcomes.map(({ output }) => output);
  }

  #ask(op: string, members: object): Promise<unknown> {
    const json = JSON.stringify(members).slice(1, -1);
    if (!fitsInLine(json)) throw new PermanentError(`The ${op} is larger than 64 MiB`);
    return this.#track(() => this.#request(op, json));
  }

  #request(op: string, members: string): Promise<Reply> {
    return this.#channel.request(op, this.#message.run, members);
  }

  /** Keeps the run from ending during an operation, and resolves to the value of its last reply. */
  async #track(operation: () => Promise<Reply>): Promise<unknown> {
    // This is a branch that the run has left behind. Nothing may be awaiting it, so a rejection could end the process.
    if (!this.#end || this.#ending !== undefined) return never();
    this.#underWay++;
    try {
      const { status, value } = await operation();
      if (status === "ready") return value;
      this.#suspended = true;
      return never();
    } finally {
      // The handler first gets to react, by asking for more or by ending.
      if (--this.#underWay === 0) setImmediate(() => this.#endIfIdle());
    }
  }

  #endIfIdle(): void {
    if (this.#underWay > 0 || (this.#ending === undefined && !this.#suspended)) return;
    this.#end?.(this.#ending ?? `{"op":"suspend","run":${this.#message.run}}`);
    this.#end = undefined;
  }
}

/** A new promise each time, since a shared one would keep every suspended handler in memory. */
function never(): Promise<never> {
  return new Promise(() => {});
}

function toJson(name: string, result: unknown): string {
  try {
    return checkSize(serialize(result, "result"), "result", 1024);
  } catch (error) {
    // A retry would repeat the step's effects, and then fail in the same way.
    throw new PermanentError(`The result of the step "${name}" cannot be stored: ${(error as Error).message}`);
  }
}
