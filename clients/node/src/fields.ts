import { inspect, types } from "node:util";
import {
  checkCount,
  checkDelay,
  checkFlag,
  checkKnown,
  checkName,
  checkQueue,
  checkSpan,
  checkSpanOrZero,
  checkText,
  checkTimeout,
} from "./checks.js";
import { isJson } from "./json.js";
import { serialize } from "./serialize.js";

/** Durations are in milliseconds. */
export interface JobOptions {
  /** A second job with this id is dropped while the first is unfinished, or has recently succeeded. */
  id?: string;
  /** How long the `id` stays taken after this job's success. With 0, it is free at once. */
  dedupTtl?: number;
  /** The tenant or entity that `per_key` limits apply to. */
  key?: string;
  /** Up to 10 words to find the job by, such as `order:77`. They stay with its outcome. */
  tags?: readonly string[];
  /** A whole number from -100 to 100. Of a queue's waiting jobs, higher ones start first. The default is 0. */
  priority?: number;
  /** Start no earlier than this long from now. */
  delay?: number;
  /** Start no earlier than this. With `delay` too, the later one counts. */
  runAt?: Date;
  /** Start no attempt later than this long from now. */
  expiresIn?: number;
  maxAttempts?: number;
  /** How long one attempt may run. With `Infinity`, there is no limit. */
  timeout?: number;
  /** The delay before the first retry, which doubles for each later one. */
  backoff?: number;
  /** The longest delay before a retry. */
  maxBackoff?: number;
  /** A run that is cut off by a crash, a shutdown or its timeout makes the job dead, and is not repeated. */
  atMostOnce?: boolean;
  /** Start once no job with this `id` has been added for this long. Only the last one runs. */
  debounce?: number;
  /** With `debounce`, start at most this long after the first of those jobs. */
  maxWait?: number;
  /** Take the place of the job with this `id`, if that has not started. */
  replace?: boolean;
  /** The batch that this job is a member of. */
  batch?: string;
  /** Seals that batch, and makes this job its callback. */
  afterBatch?: string;
  /** Also append the outcome to the reply stream with this name. */
  replyTo?: string;
  traceparent?: string;
  tracestate?: string;
  /** Strings that the handler gets as `job.meta`. */
  meta?: Record<string, string>;
  /** Confirms that the handler is declared `raw`. Only then do bytes that are valid JSON arrive as bytes. */
  raw?: boolean;
}

/** `id` makes it safe to send a signal again to the same job under the same name, and `delay` holds it back. */
export type SignalOptions = Pick<JobOptions, "id" | "delay">;

/** `undefined` leaves the field out. */
type Encoder = (value: unknown, option: string) => string | undefined;

const span: Encoder = (value, option) => `${checkSpan(value, option)}ms`;

const spanOrZero: Encoder = (value, option) => `${checkSpanOrZero(value, option)}ms`;

const OPTIONS: Record<Exclude<keyof JobOptions, "meta" | "raw">, [field: string, encode: Encoder]> = {
  id: ["id", encodeId],
  dedupTtl: ["ackline.dedup_ttl", spanOrZero],
  key: ["key", checkName],
  tags: ["ackline.tags", encodeTags],
  priority: ["ackline.priority", encodePriority],
  delay: ["delay", (value, option) => `${checkDelay(value, option)}ms`],
  runAt: ["run_at", encodeDate],
  expiresIn: ["expires_in", span],
  maxAttempts: ["max_attempts", (value, option) => String(checkCount(value, option))],
  timeout: ["timeout", checkTimeout],
  backoff: ["ackline.backoff", spanOrZero],
  maxBackoff: ["ackline.max_backoff", spanOrZero],
  atMostOnce: ["ackline.at_most_once", (value, option) => String(checkFlag(value, option))],
  debounce: ["ackline.debounce", span],
  maxWait: ["ackline.max_wait", span],
  replace: ["ackline.replace", encodeFlag],
  batch: ["batch", checkName],
  afterBatch: ["after_batch", checkName],
  replyTo: ["reply_to", checkName],
  traceparent: ["traceparent", checkText],
  tracestate: ["tracestate", checkText],
};
const KNOWN = [...Object.keys(OPTIONS), "meta", "raw"];
const MAX_FIELDS = 1000;
const MAX_TAGS = 10;

/** @internal The fields that are not metadata. */
export const RESERVED = new Set(["type", "payload", "encoding", ...Object.values(OPTIONS).map(([field]) => field)]);

/** @internal */
export type Fields = [name: string, value: string | Buffer][];

/** @internal Checks a job, and returns the fields of its XADD. */
export function toFields(type: string | null, payload: unknown, options: JobOptions): Fields {
  checkKnown(checkShape(options), KNOWN);
  const fields: Fields = type === null ? [] : [["type", checkName(type, "type")]];
  fields.push(["payload", encodePayload(payload, checkFlag(options.raw ?? false, "raw"))]);
  for (const [option, value] of Object.entries(options)) {
    if (value === undefined || option === "meta" || option === "raw") continue;
    const [field, encode] = OPTIONS[option as keyof typeof OPTIONS];
    const text = encode(value, option);
    if (text !== undefined) fields.push([field, text]);
  }
  checkTogether(options);
  if (options.meta !== undefined) addMeta(fields, options.meta);
  return fields;
}

/** @internal The same job as the HTTP API takes it. */
export function toApiJob(fields: Fields): object {
  const job: Record<string, string> = {};
  const meta: Record<string, string> = {};
  for (const [name, value] of fields) {
    if (name === "payload") job.payload_base64 = Buffer.from(value as string).toString("base64");
    else (RESERVED.has(name) ? job : meta)[name] = value as string;
  }
  return { ...job, meta };
}

/** @internal A follow-up or a child, as the worker takes it. */
export interface FollowUp {
  queue: string;
  fields: Record<string, string>;
  payload_base64?: string;
}

/** @internal */
export function toFollowUp(
  type: string | null,
  payload: unknown,
  options: JobOptions & { queue?: string },
  defaultQueue: string,
): FollowUp {
  const { queue = defaultQueue, ...rest } = options;
  const followUp: FollowUp = { queue: checkQueue(queue), fields: {} };
  for (const [name, value] of toFields(type, payload, rest)) {
    if (typeof value === "string") followUp.fields[name] = value;
    else followUp.payload_base64 = value.toString("base64");
  }
  return followUp;
}

/** @internal Checks each job of a list, and names the index of one that is refused. */
export function checkEach<Job, Checked>(jobs: Iterable<Job>, check: (job: Job) => Checked): Checked[] {
  if (!jobs?.[Symbol.iterator]) throw new TypeError("The jobs must be an array or another iterable");
  return Array.from(jobs, (job, index) => {
    try {
      return check(job);
    } catch (error) {
      if (error instanceof TypeError) throw new TypeError(`jobs[${index}]: ${error.message}`);
      if (error instanceof RangeError) throw new RangeError(`jobs[${index}]: ${error.message}`);
      throw error;
    }
  });
}

/** @internal Checks a signal, and returns the fields of its XADD. */
export function toSignalFields(jobId: string, name: string, payload: unknown, options: SignalOptions): Fields {
  checkKnown(options, ["id", "delay"]);
  if (types.isUint8Array(payload)) throw new TypeError("A signal's payload must be JSON, not bytes");
  return [
    ["ackline.signal", checkName(name, "The signal's name")],
    ["ackline.job", checkName(jobId, "The job's id")],
    ...toFields(null, payload, options),
  ];
}

function encodePayload(payload: unknown, raw: boolean): string | Buffer {
  if (!types.isUint8Array(payload)) {
    if (raw) throw new TypeError("With raw, the payload must be a Buffer or another Uint8Array");
    return serialize(payload, "payload");
  }
  if (payload.length === 0) throw new TypeError("payload has no bytes, and would arrive as an object. Use null");
  const bytes = Buffer.from(payload);
  if (!raw && isJson(bytes)) {
    throw new TypeError(
      "payload is bytes that are valid JSON, and would arrive parsed. " +
        "To get bytes, pass { raw: true } both here and to the handler's declaration",
    );
  }
  return bytes;
}

function checkTogether({ id, dedupTtl, afterBatch, debounce, maxWait, replace }: JobOptions): void {
  if (dedupTtl !== undefined && id === undefined) throw new TypeError("dedupTtl needs an id");
  if (maxWait !== undefined && debounce === undefined) throw new TypeError("maxWait needs debounce");
  if (debounce === undefined && !replace) return;
  const option = debounce === undefined ? "replace" : "debounce";
  if (id === undefined) throw new TypeError(`${option} needs an id, which names the job to take the place of`);
  if (afterBatch !== undefined) throw new TypeError(`${option} cannot go with afterBatch`);
}

/** @internal For options that are about to be merged with others, which would hide a `Map` in the place of an object. */
export function checkShape(options: JobOptions): JobOptions {
  if (typeof options !== "object" || options === null) throw new TypeError("The options must be an object");
  const { meta = {} } = options;
  if (typeof meta !== "object" || meta === null || Symbol.iterator in meta) {
    throw new TypeError("meta must be a plain object of strings");
  }
  return options;
}

function addMeta(fields: Fields, meta: Record<string, string>): void {
  const seen = new Set<string>();
  for (const [name, value] of Object.entries(meta)) {
    const lower = checkName(name, "A name in meta").toLowerCase();
    if (RESERVED.has(lower) || lower.startsWith("_") || lower.startsWith("ackline.")) {
      throw new TypeError(`The name "${name}" in meta is reserved`);
    }
    if (seen.has(lower)) throw new TypeError(`The name "${name}" is in meta twice, since letter case is ignored`);
    seen.add(lower);
    fields.push([name, checkText(value, `meta.${name}`)]);
  }
  checkFieldCount(fields);
}

/** @internal */
export function checkFieldCount(fields: Fields): Fields {
  if (fields.length > MAX_FIELDS) throw new RangeError(`A job has at most ${MAX_FIELDS} fields, including its meta`);
  return fields;
}

function encodeId(value: unknown): string {
  const id = checkName(value, "id");
  if (/^\d{13}-\d+$/.test(id)) throw new TypeError("id must not look like the id of a stream entry");
  return id;
}

function encodePriority(value: unknown): string | undefined {
  if (value === 0) return undefined;
  if (typeof value === "number" && Number.isInteger(value) && Math.abs(value) <= 100) return String(value);
  const shown = typeof value === "string" ? JSON.stringify(value) : inspect(value, { depth: -1 });
  throw new RangeError(`priority must be a whole number from -100 to 100, not ${shown}`);
}

function encodeTags(value: unknown): string | undefined {
  if (!Array.isArray(value)) throw new TypeError("tags must be a list of strings");
  const tags = new Set(Array.from(value, checkTag));
  if (tags.size > MAX_TAGS) throw new RangeError(`A job can have at most ${MAX_TAGS} tags, not ${tags.size}`);
  return [...tags].join(",") || undefined;
}

function checkTag(value: unknown): string {
  // The worker ignores the spaces around a tag.
  const tag = checkName(typeof value === "string" ? value.replace(/^ +| +$/g, "") : value, "A tag");
  if (tag.includes(",")) throw new TypeError("A tag cannot hold a comma");
  return tag;
}

function encodeFlag(value: unknown, option: string): string | undefined {
  return checkFlag(value, option) ? "true" : undefined;
}

function encodeDate(value: unknown): string {
  if (value instanceof Date && value.getTime() >= 0 && value.getUTCFullYear() <= 9999) return value.toISOString();
  throw new TypeError("runAt must be a valid Date, from the year 1970 to 9999");
}
