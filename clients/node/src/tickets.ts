import { setImmediate as nextTurn } from "node:timers/promises";
import { checkName } from "./checks.js";
import { UnknownOutcomeError } from "./errors.js";
import { parse } from "./json.js";
import type { StoredOutcome } from "./outcome.js";
import type { Send } from "./redis.js";

const REMEMBERED = 10_000;

/** Names one job, even if others have its id. It is plain JSON, so you can store it. */
export interface Ticket {
  id: string;
  entryId: string;
  type: string | null;
  key: string | null;
  replaces: boolean;
}

/** @internal The job whose outcome is wanted. */
export interface Target {
  id: string;
  ticket?: Ticket;
  /** An entry that the caller may mean too: it has this id, and another type or key. */
  rival?: string;
  /** Once a remembered job has been answered, its id can mean a later job again. */
  answered?: boolean;
  /** Without the right to read the stream, an earlier outcome itself has to say whether the job is its duplicate. */
  mayInfer?: boolean;
}

/** @internal Whether the job is a duplicate cannot be seen. If it is not one, its own outcome can still come. */
export class StreamRefused extends UnknownOutcomeError {}

/** @internal The newest job that a `Queue` has added with each id, so that the id alone is enough to wait for it. */
export class Memory {
  readonly #targets = new Map<string, Target>();

  async add(ticket: Ticket, hasDedupTtl: boolean): Promise<Target> {
    const { id } = ticket;
    const target: Target = { id, ticket, mayInfer: !hasDedupTtl };
    if (id === ticket.entryId) return target;
    // Replies come in bursts. This lets the caller of the earlier job begin its wait while the id still means that job.
    if (this.#rivalOf(ticket)) await nextTurn();
    target.rival = this.#rivalOf(ticket);
    this.#targets.delete(id);
    this.#targets.set(id, target);
    if (this.#targets.size > REMEMBERED) this.#targets.delete(this.#targets.keys().next().value as string);
    return target;
  }

  target(job: string | Ticket): Target {
    if (typeof job !== "object" || job === null) return this.#targets.get(checkName(job, "id")) ?? { id: job };
    if (job.id !== job.entryId && !/^\d+-\d+$/.test(job.entryId)) throw new TypeError("The ticket has no entryId");
    return { id: checkName(job.id, "id"), ticket: job };
  }

  #rivalOf(ticket: Ticket): string | undefined {
    const earlier = this.#targets.get(ticket.id);
    if (!earlier?.ticket || earlier.answered) return undefined;
    return isAlike(earlier.ticket, ticket) ? earlier.rival : earlier.ticket.entryId;
  }
}

/** @internal Returns the outcome of the job, of its original if it is a duplicate, or of the job that has replaced it. */
export async function search(send: Send, stream: string, target: Target): Promise<StoredOutcome | undefined> {
  const { id, ticket, rival, answered } = target;

  async function read(name: string): Promise<StoredOutcome | undefined> {
    const json = await send("get", `${stream}:result:${name}`);
    return json ? (parse(String(json)) as StoredOutcome) : undefined;
  }

  async function mayBeNew(entryId: string, earlier: StoredOutcome): Promise<boolean> {
    try {
      return ((await send("xrange", stream, entryId, entryId)) as unknown[]).length > 0;
    } catch (cause) {
      if (!(cause instanceof Error && cause.message.startsWith("NOPERM "))) throw cause;
      if (target.mayInfer) return !hadItsId(earlier, Number.parseInt(entryId, 10));
      throw new StreamRefused(id, "to see whether it is a duplicate, the Redis user needs +xrange", { cause });
    }
  }

  let outcome = await read(id);
  if (!ticket || id === ticket.entryId) return outcome;
  const { entryId } = ticket;
  if (outcome && position(outcome.entry_id) < position(entryId)) {
    // A job that is no duplicate deletes the earlier outcome before it leaves the stream.
    const isOpen = ticket.replaces || !isAlike(outcome, ticket) || (await mayBeNew(entryId, outcome));
    outcome = isOpen ? undefined : await read(id);
  }
  // This is read last, since a conflict is recorded before any later outcome of the id.
  const conflict = await read(entryId);
  if (conflict) {
    target.answered = true;
    return conflict;
  }
  if (!outcome) return undefined;
  if (rival && (await read(rival))) {
    throw new UnknownOutcomeError(id, "this Queue has added that id with several types or keys, so pass a ticket");
  }
  target.answered = true;
  const alike = outcome.entry_id === entryId || isAlike(outcome, ticket);
  if (position(outcome.first_entry_id ?? outcome.entry_id) > position(entryId) && !(answered && alike)) {
    throw new UnknownOutcomeError(id, "a later job has had its id");
  }
  // If it is not alike, the job was a conflict whose own outcome has expired.
  return alike ? outcome : undefined;
}

function isAlike({ type = null, key = null }: Partial<Pick<Ticket, "type" | "key">>, ticket: Ticket): boolean {
  return type === ticket.type && key === ticket.key;
}

/** By default, a success keeps its id for as long as its outcome is stored. */
function hadItsId(outcome: StoredOutcome, time: number): boolean {
  return outcome.state === "succeeded" || Date.parse(outcome.finished_at) > time;
}

function position(entryId = "0-0"): bigint {
  const [time = "0", sequence = "0"] = entryId.split("-");
  return (BigInt(time) << 64n) + BigInt(sequence);
}
