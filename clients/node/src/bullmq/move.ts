// Moves a queue's waiting and delayed jobs out of BullMQ's keys.
//
// Each job takes three atomic steps, which are safe to repeat, and of which each keeps to one slot of a cluster:
//
// 1. Its id goes from BullMQ's list or set to a list of jobs that are being moved. No worker of BullMQ can take it now.
// 2. It is added to Ackline together with a receipt, unless that receipt exists.
// 3. Its keys in BullMQ are deleted, and its id leaves the list. The receipt then expires.

import type { Fields } from "../fields.js";
import { type Backend, inGroups } from "./backend.js";
import { toEntry } from "./entry.js";
import { checkJobOptions } from "./options.js";
import type { Any, JobsOptions } from "./types.js";

export interface MoveReport {
  moved: number;
  /** The jobs that stay in BullMQ, and why. */
  refused: { id: string; reason: string }[];
  /** The delayed next runs of job schedulers, which the application makes again in Ackline. */
  repeats: number;
  active: number;
  /** Whether this run has paused the queue in Ackline. */
  isPaused: boolean;
  /** The global concurrency that this run has set. */
  concurrency?: number;
  /** BullMQ's global rate limit, which stays behind. */
  rateLimit?: { max: number; duration: number };
}

type Source = "wait" | "paused" | "prioritized" | "delayed";

/** In the order in which BullMQ would run them. */
const SOURCES: Source[] = ["wait", "paused", "prioritized", "delayed"];
const GROUP = 100;
/** BullMQ's short names for the options that are stored under one. */
const SHORT_NAMES: Record<string, string> = { de: "deduplication", kl: "keepLogs" };
/** These have done their work once the job is in its place. */
const SPENT = ["lifo", "repeat", "prevMillis", "repeatJobKey", "deduplication", "debounce", "tm", "omc"];

// KEYS: the source, and the list of moving jobs. An item of that list is "DUE ID", where DUE is 0 unless it is delayed.
const TAKE = `
local score, taken = 0, 0
if redis.call('TYPE', KEYS[1]).ok == 'list' then
  taken = redis.call('LREM', KEYS[1], -1, ARGV[1])
else
  score = ARGV[2] == 'delayed' and redis.call('ZSCORE', KEYS[1], ARGV[1]) or 0
  taken = redis.call('ZREM', KEYS[1], ARGV[1])
end
if taken == 0 then return false end
local item = string.format('%.0f', math.floor(score / 4096)) .. ' ' .. ARGV[1]
redis.call('RPUSH', KEYS[2], item)
return item`;

const ADD = `
local entry = redis.call('GET', KEYS[1]) or redis.call('XADD', KEYS[2], '*', unpack(ARGV))
redis.call('SET', KEYS[1], entry)
return entry`;

const FORGET = `
if redis.call('LREM', KEYS[1], 1, ARGV[1]) == 1 then redis.call('DEL', KEYS[2], KEYS[3]) end
return 0`;

const READ = "return redis.call('HGETALL', KEYS[1])";

export class Mover {
  readonly #backend: Backend;
  readonly #base: string;
  readonly #moving: string;
  readonly #report: MoveReport = { moved: 0, refused: [], repeats: 0, active: 0, isPaused: false };

  /** @param base The start of BullMQ's keys for the queue, such as `bull:emails`. */
  constructor(backend: Backend, base: string) {
    this.#backend = backend;
    this.#base = base;
    this.#moving = `${base}:ackline:moving`;
  }

  async move(isDryRun: boolean): Promise<MoveReport> {
    const { send } = this.#backend;
    const report = this.#report;
    const meta = await this.#read("meta");
    const interrupted = (await send("lrange", this.#moving, "0", "-1")) as string[];
    const lists: [Source, string[]][] = [];
    for (const source of SOURCES) lists.push([source, await this.#list(source)]);
    if (Object.keys(meta).length === 0 && interrupted.length === 0 && lists.every(([, ids]) => ids.length === 0)) {
      throw new Error(`This Redis has no BullMQ queue at ${JSON.stringify(this.#base)}`);
    }
    await this.#moveSettings(meta, isDryRun);
    if (isDryRun) report.moved += interrupted.length;
    else await this.#finish(interrupted);
    for (const [source, ids] of lists) {
      for (let at = 0; at < ids.length; at += GROUP) await this.#moveGroup(source, ids.slice(at, at + GROUP), isDryRun);
    }
    report.active = Number(await send("llen", `${this.#base}:active`));
    return report;
  }

  /** Each setting is moved once, so that a later run does not undo what has been changed in Ackline since. */
  async #moveSettings(meta: Record<string, string>, isDryRun: boolean): Promise<void> {
    const backend = this.#backend;
    // It also shows that Ackline can use this Redis, before any job is taken.
    const { limits } = await backend.queue();
    const once = async (setting: string, apply: () => Promise<void>) => {
      const receipt = backend.key("moved-setting", setting);
      if (await backend.send("get", receipt)) return false;
      if (!isDryRun) await apply().then(() => backend.send("set", receipt, "1"));
      return true;
    };
    if (meta.paused !== undefined)
      this.#report.isPaused = await once("paused", () => backend.request("POST", ["pause"]));
    const limit = Number(meta.concurrency);
    if (limit > 0 && !limits.limit) {
      const isMoved = await once("concurrency", () => backend.request("PATCH", ["limits"], {}, { limit }));
      if (isMoved) this.#report.concurrency = limit;
    }
    if (meta.max && meta.duration) this.#report.rateLimit = { max: Number(meta.max), duration: Number(meta.duration) };
  }

  async #list(source: Source): Promise<string[]> {
    const isList = source === "wait" || source === "paused";
    const ids: string[] = [];
    const key = `${this.#base}:${source}`;
    // BullMQ takes from the right end of a list, so pages count from there.
    for (let page = [""], at = 0; page.length > 0; at += 1000) {
      const bounds = (isList ? [-at - 1000, -at - 1] : [at, at + 999]).map(String);
      page = (await this.#backend.send(isList ? "lrange" : "zrange", key, ...bounds)) as string[];
      ids.push(...(isList ? page.reverse() : page));
    }
    // Older versions keep markers such as "0:0" among the ids.
    return [...new Set(ids)].filter((id) => !id.startsWith("0:"));
  }

  async #moveGroup(source: Source, ids: string[], isDryRun: boolean): Promise<void> {
    const jobs = await inGroups(ids, async (id) => {
      const hash = await this.#read(id);
      return { id, hash, reason: await this.#obstacle(id, hash) };
    });
    const movable = jobs.filter(({ id, hash, reason }) => {
      if (hash.name === undefined && hash.data === undefined) return false;
      if (source === "delayed" && hash.rjk && !Number(hash.atm ?? hash.attemptsMade ?? 0)) {
        this.#report.repeats++;
        return false;
      }
      if (reason) this.#report.refused.push({ id, reason });
      return !reason && this.#convert(id, hash, 0) !== undefined;
    });
    if (isDryRun) {
      this.#report.moved += movable.length;
      return;
    }
    const take = (id: string) =>
      this.#backend.send("eval", TAKE, "2", `${this.#base}:${source}`, this.#moving, id, source);
    const items = await Promise.all(movable.map(({ id }) => take(id)));
    await this.#finish(items.filter((item): item is string => typeof item === "string"));
  }

  /** Why a job that may be valid in itself has to stay. */
  async #obstacle(id: string, hash: Record<string, string>): Promise<string | undefined> {
    if (hash.defa) return `BullMQ would fail it without running it (${hash.defa})`;
    if (await this.#backend.send("exists", `${this.#base}:${id}:processed`)) return "It is a parent in a flow";
    // An id from BullMQ's counter says nothing about the job, whereas the application's own is to make it unique.
    if (hasOwnId(hash) && (await this.#backend.job(id))) return "Ackline already has a job with this jobId";
    return undefined;
  }

  /** Steps 2 and 3. A job is read again, since it may have changed before it was taken. */
  async #finish(items: string[]): Promise<void> {
    const { send, stream } = this.#backend;
    const jobs = await Promise.all(
      items.map(async (item) => {
        const id = item.slice(item.indexOf(" ") + 1);
        const hash = await this.#read(id);
        const receipt = this.#backend.key("moved", `${id}:${hash.timestamp}`);
        const isGone = Object.keys(hash).length === 0;
        return {
          item,
          id,
          receipt,
          isGone,
          fields: isGone ? undefined : this.#convert(id, hash, Number.parseInt(item, 10)),
        };
      }),
    );
    // The commands of one connection keep their order.
    await Promise.all(
      jobs.map(async ({ item, id, receipt, isGone, fields }) => {
        if (!fields && !isGone) return;
        const entryId = fields && (await send("eval", ADD, "2", receipt, stream, ...fields.flat()));
        if (entryId && !item.startsWith("0 ")) await this.#backend.schedule(String(entryId));
        await send("eval", FORGET, "3", this.#moving, `${this.#base}:${id}`, `${this.#base}:${id}:logs`, item);
        // Another move may be at step 2 with the same job.
        await send("pexpire", receipt, "600000");
        if (fields) this.#report.moved++;
      }),
    );
  }

  /** It reports a job that Ackline cannot run as BullMQ would, and returns `undefined`. */
  #convert(id: string, hash: Record<string, string>, due: number): Fields | undefined {
    try {
      return toMoved(id, hash, due);
    } catch (error) {
      this.#report.refused.push({ id, reason: (error as Error).message });
      return undefined;
    }
  }

  /** The clients each have their own form for the reply of HGETALL, and the same one for that of a script. */
  async #read(name: string): Promise<Record<string, string>> {
    const flat = (await this.#backend.send("eval", READ, "1", `${this.#base}:${name}`)) as string[];
    return Object.fromEntries(flat.flatMap((field, index) => (index % 2 ? [] : [[field, flat[index + 1] as string]])));
  }
}

function hasOwnId({ opts }: Record<string, string>): boolean {
  try {
    return Boolean(JSON.parse(opts ?? "").jobId);
  } catch {
    return false;
  }
}

function toMoved(id: string, hash: Record<string, string>, due: number): Fields {
  if (hash.parentKey || hash.parent) throw new Error("It is a child in a flow");
  const stored = Object.entries<Any>(JSON.parse(hash.opts || "{}")).map(([name, value]) => [
    SHORT_NAMES[name] ?? name,
    value,
  ]);
  const timestamp = Number(hash.timestamp) || Date.now();
  const opts: JobsOptions = {
    ...Object.fromEntries(stored.filter(([name]) => !SPENT.includes(name))),
    // It keeps its id, which the application may have stored.
    jobId: /^\d{13}-\d+$/.test(id) ? undefined : id,
    priority: Number(hash.priority) || undefined,
    timestamp,
    delay: due > timestamp ? due - timestamp : undefined,
  };
  checkJobOptions(opts);
  const attemptsMade = Number(hash.atm ?? hash.attemptsMade) || undefined;
  const fields = toEntry(hash.name ?? "", hash.data || "{}", { opts, attemptsMade, scheduler: hash.rjk });
  // If the id is taken in Ackline, the job runs under another.
  return opts.jobId ? [...fields, ["ackline.unique", "false"]] : fields;
}
