import { createHash } from "node:crypto";

/** BullMQ allows more in a name. Such a one gets a hash at its end, which tells it from any that looks alike. */
export function toAcklineName(name: string): string {
  if (/^[\w.-]{1,128}$/.test(name)) return name;
  const readable = name.match(/[\w.-]+/g)?.join("-") ?? "";
  return `${readable.slice(0, 100)}-${createHash("sha256").update(name).digest("hex").slice(0, 12)}`.replace(/^-/, "");
}

/** Ackline's keys stay below its own prefix, so that they never meet BullMQ's. */
export function toAcklinePrefix(own: string, prefix = "bull"): string {
  return prefix === "bull" || !prefix ? own : `${own}:${toAcklineName(prefix)}`;
}
