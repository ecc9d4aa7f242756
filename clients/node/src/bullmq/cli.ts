#!/usr/bin/env node
// The command `ackline-bullmq`.

import { parseArgs } from "node:util";
import { Backend } from "./backend.js";
import { type MoveReport, Mover } from "./move.js";

const USAGE = `Usage: ackline-bullmq move QUEUE... [--redis URL] [--prefix PREFIX] [--dry-run]

Moves the waiting and delayed jobs of BullMQ's queues to Ackline, in the same Redis.
If it is interrupted, run it again.

  --redis URL      The default is ACKLINE_REDIS, or else REDIS_URL, or else redis://127.0.0.1:6379
  --prefix PREFIX  BullMQ's prefix. The default is bull
  --dry-run        Only say what would be moved

It exits with 1 if a job cannot be moved.`;

async function main(): Promise<number> {
  const { values, positionals } = parseArgs({
    allowPositionals: true,
    options: {
      redis: { type: "string" },
      prefix: { type: "string" },
      "dry-run": { type: "boolean" },
      help: { type: "boolean", short: "h" },
    },
  });
  const [command, ...queues] = positionals;
  if (values.help || command !== "move" || queues.length === 0) {
    (values.help ? console.log : console.error)(USAGE);
    return values.help ? 0 : 2;
  }
  if (values.redis) process.env.ACKLINE_REDIS = values.redis;
  const { prefix = "bull", "dry-run": isDryRun = false } = values;
  let status = 0;
  for (const queue of queues) {
    const backend = new Backend(queue, undefined, prefix);
    try {
      const report = await new Mover(backend, `${prefix}:${queue}`).move(isDryRun);
      for (const line of toLines(report, backend.name, isDryRun)) console.log(printable(`${queue}: ${line}`));
      if (report.refused.length > 0) status = 1;
    } catch (error) {
      console.error(printable(`${queue}: ${(error as Error).message}`));
      status = 1;
    } finally {
      await backend.close();
    }
  }
  return status;
}

function toLines(report: MoveReport, name: string, isDryRun: boolean): string[] {
  const { moved, refused, repeats, active, isPaused, concurrency, rateLimit } = report;
  const jobs = (count: number) => `${count} ${count === 1 ? "job" : "jobs"}`;
  return [
    `${isDryRun ? "would move" : "moved"} ${jobs(moved)} to the Ackline queue ${name}`,
    ...(isPaused ? [`it is paused in BullMQ, and so ${isDryRun ? "would be" : "is"} paused in Ackline`] : []),
    ...(concurrency ? [`${isDryRun ? "would set" : "set"} its global concurrency of ${concurrency} in Ackline`] : []),
    ...(rateLimit
      ? [`left its global rate limit of ${rateLimit.max} in ${rateLimit.duration} ms. Give its workers that limiter`]
      : []),
    ...(active > 0
      ? [`left ${jobs(active)} that BullMQ counts as active. Run this again once its workers have ended`]
      : []),
    ...(repeats > 0
      ? [`left ${jobs(repeats)} of job schedulers. Have the application upsert its schedulers again`]
      : []),
    ...refused.map(({ id, reason }) => `left the job ${id}: ${reason}`),
  ];
}

/** Ids and names come from Redis, and must not steer the terminal. */
function printable(text: string): string {
  return text.replace(/[\p{Cc}\p{Cf}]/gu, (character) => `\\u{${character.codePointAt(0)?.toString(16)}}`);
}

main().then(
  (status) => {
    process.exitCode = status;
  },
  (error: Error) => {
    console.error(printable(error.message));
    process.exitCode = 2;
  },
);
