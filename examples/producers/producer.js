// Adds a job with node-redis, and prints its outcome.
"use strict";

const { randomUUID } = require("crypto");
const { createClient } = require("redis");

const STREAM = "ackline:{emails}";

/** @returns {Promise<void>} */
async function main() {
  const client = createClient({ url: process.env.REDIS_URL || "redis://127.0.0.1:6379" });
  await client.connect();
  const reply = randomUUID();
  const payload = JSON.stringify({ to: "ada@example.com" });

  await client.xAdd(STREAM, "*", { type: "welcome", payload, reply_to: reply });
  const streams = await client.xRead({ key: `${STREAM}:reply:${reply}`, id: "0" }, { BLOCK: 60000 });
  await client.quit();
  if (!streams) {
    throw new Error("no outcome within 60 s");
  }
  console.log(streams[0].messages[0].message.result);
}

main();
