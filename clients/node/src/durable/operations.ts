import { checkDelay, checkFunction, checkKnown, checkName } from "../checks.js";
import { ChildFailedError, PermanentError } from "../errors.js";
import { checkEach, type FollowUp, toFollowUp } from "../fields.js";
import { fitsInLine } from "../messages.js";
import { fromStored, hasOutput, type StoredOutcome } from "../outcome.js";
import type { Candidates, ChildJob, StepOptions, Workflow } from "../workflow.js";
import { never, type Session } from "./session.js";
import { performStep } from "./step.js";
import { checkOutsideStep } from "./step-scope.js";

/** The `Workflow` of one run. */
export function toWorkflow(session: Session, queue: string, hasFollowUps: () => boolean): Workflow {
  const operations = new Operations(session, queue, hasFollowUps);
  const workflow: Pick<Operations, keyof Workflow> = {
    step: (...args) => session.watch(operations.step(...args)),
    sleep: (...args) => session.watch(operations.sleep(...args)),
    call: (...args) => session.watch(operations.call(...args)),
    callAll: (...args) => session.watch(operations.callAll(...args)),
    waitForSignal: (...args) => session.watch(operations.waitForSignal(...args)),
    first: (...args) => session.watch(operations.first(...args)),
    patched: (...args) => session.watch(operations.patched(...args)),
    continueAsNew: (...args) => session.watch(operations.continueAsNew(...args)),
    onCancel: (work) => operations.onCancel(work),
  };
  return workflow as Workflow;
}

/** Checks each operation, and turns it into a request. */
class Operations {
  readonly #session: Session;
  readonly #queue: string;
  readonly #hasFollowUps: () => boolean;

  constructor(session: Session, queue: string, hasFollowUps: () => boolean) {
    this.#session = session;
    this.#queue = queue;
    this.#hasFollowUps = hasFollowUps;
  }

  async step(name: string, work: () => unknown, options: StepOptions = {}): Promise<unknown> {
    this.#check("step", name);
    return await performStep(this.#session, name, checkFunction(work, "A step's second argument"), options);
  }

  async sleep(name: string, duration: number): Promise<null> {
    this.#check("sleep", name);
    await this.#ask("sleep", { name, delay: `${checkDelay(duration, "The duration")}ms` });
    return null;
  }

  async call(name: string, job: ChildJob): Promise<unknown> {
    this.#check("call", name);
    return toOutputs(name, await this.#ask("call", { name, jobs: [this.#toChild(job)] }))[0];
  }

  async callAll(name: string, children: readonly ChildJob[]): Promise<unknown[]> {
    this.#check("callAll", name);
    if (!Array.isArray(children)) throw new TypeError("The jobs must be an array");
    const jobs = checkEach(children, (job) => this.#toChild(job));
    return toOutputs(name, await this.#ask("call", { name, jobs }));
  }

  async waitForSignal(name: string, options: { timeout?: number } = {}): Promise<unknown> {
    this.#check("waitForSignal", name);
    checkKnown(options, ["timeout"]);
    const timeout = options.timeout === undefined ? undefined : `${checkDelay(options.timeout, "timeout")}ms`;
    return await this.#ask("wait_for_signal", { name, timeout });
  }

  async first(name: string, candidates: Candidates): Promise<{ name: string; value: unknown }> {
    this.#check("first", name);
    const of = this.#toCandidates(candidates);
    const winner = (await this.#ask("first", { name, of })) as { name: string; payload?: unknown; outcome?: unknown };
    const value = winner.outcome ? toOutputs(name, [winner.outcome])[0] : (winner.payload ?? null);
    return { name: winner.name, value };
  }

  async patched(name: string): Promise<unknown> {
    this.#check("patched", name);
    return await this.#ask("patched", { name });
  }

  async continueAsNew(payload: unknown, options: { raw?: boolean } = {}): Promise<never> {
    checkOutsideStep(this.#session, "workflow.continueAsNew");
    checkKnown(options, ["raw"]);
    if (this.#hasFollowUps()) {
      throw new PermanentError("continueAsNew would lose the follow-ups that have been added. Call those jobs instead");
    }
    const { fields, payload_base64 } = toFollowUp(null, payload, options, this.#queue);
    await this.#ask("continue_as_new", { job: { fields, payload_base64 } });
    return never();
  }

  onCancel(work: () => unknown): void {
    checkOutsideStep(this.#session, "workflow.onCancel");
    this.#session.onCancel(checkFunction(work, "The argument of onCancel"));
  }

  #check(method: string, name: string): void {
    checkOutsideStep(this.#session, `workflow.${method}`);
    checkName(name, "The name");
  }

  #toChild({ type, payload, ...options }: ChildJob): FollowUp {
    return toFollowUp(type, payload, options, this.#queue);
  }

  #toCandidates(candidates: Candidates): { name: string }[] {
    checkKnown(candidates, ["signals", "sleeps", "jobs"]);
    const { signals = [], sleeps = {}, jobs = {} } = candidates;
    if (!Array.isArray(signals)) throw new TypeError("signals must be an array of names");
    const all = [
      ...signals.map((name) => ({ name })),
      ...byName(sleeps, "sleeps").map(([name, delay]) => ({ name, delay: `${checkDelay(delay, `sleeps.${name}`)}ms` })),
      ...byName(jobs, "jobs").map(([name, job]) => ({ name, job: this.#toChild(job) })),
    ];
    const names = new Set(all.map(({ name }) => checkName(name, "The name of a signal, a sleep or a job")));
    if (names.size === 0) throw new TypeError("first needs a signal, a sleep or a job to wait for");
    if (names.size < all.length) throw new TypeError("The signals, sleeps and jobs of first need different names");
    return all;
  }

  async #ask(op: string, members: { name?: string; [member: string]: unknown }): Promise<unknown> {
    const json = JSON.stringify(members).slice(1, -1);
    if (!fitsInLine(json)) throw new PermanentError(`The ${op} is larger than 64 MiB`);
    return (await this.#session.ask(op, members.name ?? "", json)).value;
  }
}

function byName<Value>(object: Readonly<Record<string, Value>>, what: string): [string, Value][] {
  if (typeof object === "object" && object !== null && !(Symbol.iterator in object)) return Object.entries(object);
  throw new TypeError(`${what} must be a plain object, with a name for each`);
}

function toOutputs(name: string, stored: unknown): unknown[] {
  const outcomes = (stored as StoredOutcome[]).map(fromStored);
  if (!outcomes.every(hasOutput)) throw new ChildFailedError(name, outcomes);
  return outcomes.map(({ output }) => output);
}
