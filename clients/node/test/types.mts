// It is only compiled, against the installed package, as both ESM and CommonJS.

import { Admin, App, connectRedis, Queue } from "ackline";
import * as bullmq from "ackline/bullmq";
import { TestKit } from "ackline/testing";
import * as pg from "pg";
import * as redis from "redis";
import { createClient, createCluster } from "redis";

interface Jobs {
  welcome: { payload: { to: string }; output: { sent: boolean } };
  tidy: { payload: number };
}

const app = new App<Jobs>();
app.handle("welcome", async ({ to }, job) => {
  job.followUp("tidy", to.length);
  // @ts-expect-error: the payload of another type
  job.followUp("tidy", { to });
  return { sent: job.signal.aborted };
});
app.handle("tidy", () => {}, { parse: Number, maxAttempts: 1 });
// @ts-expect-error: only a producer can delay a job
app.handle("tidy", () => {}, { delay: 1 });
// @ts-expect-error: the wrong output
app.handle("welcome", () => "sent");
// @ts-expect-error: an undeclared type
app.handle("other", () => {});

app.handle("tidy", async (count, { workflow }) => {
  const stored: { at: string; tags: string[] } = await workflow.step("a", async () => ({ at: "", tags: [""] }));
  const nothing: null = await workflow.step("nothing", () => undefined);
  const welcome = { type: "welcome", payload: { to: stored.at } } as const;
  const one: { sent: boolean } = await workflow.call("b", { type: "welcome", payload: { to: "a" }, queue: "q" });
  const pair: [{ sent: boolean }, unknown] = await workflow.callAll("c", [welcome, { type: "tidy", payload: count }]);
  const many: { sent: boolean }[] = await workflow.callAll(
    "d",
    stored.tags.map((to) => ({ type: "welcome", payload: { to } })),
  );
  // @ts-expect-error: the payload of another type
  await workflow.call("e", { type: "welcome", payload: count });
  // @ts-expect-error: the payload of another type
  await workflow.callAll("f", [{ type: "welcome", payload: count }]);
  // @ts-expect-error: a child has no id of its own
  await workflow.call("g", { type: "tidy", payload: count, id: "mine" });
  // @ts-expect-error: the wait may time out
  (await workflow.waitForSignal("h", { timeout: 1 })).payload;
  const { payload } = await workflow.waitForSignal<{ by: string }>("i");
  await workflow.step("j", () => 1, { maxAttempts: 3, backoff: 1000 });
  const winner = await workflow.first("k", { signals: ["yes"], sleeps: { late: 1 }, jobs: { welcome } });
  if (winner.name === "welcome") winner.value.sent satisfies boolean;
  if (winner.name === "late") winner.value satisfies null;
  // @ts-expect-error: not one of the names
  if (winner.name === "no") return;
  (await workflow.first("l", { signals: ["yes", "no"] })).name satisfies "yes" | "no";
  // @ts-expect-error: the payload of another type
  await workflow.first("m", { jobs: { welcome: { type: "welcome", payload: count } } });
  workflow.onCancel(() => workflow.step("n", () => {}));
  if (await workflow.patched("o")) (await workflow.continueAsNew(count)) satisfies never;
  return [nothing, one, pair, many, payload.by];
});

export async function produce(): Promise<boolean | undefined> {
  await new Queue("any", createCluster({ rootNodes: [] })).enqueue("anything", 1);
  const client = await connectRedis(redis);
  await new Queue("any", client).enqueue("anything", 1);
  await client.disconnect();
  const queue = new Queue<Jobs>("emails", createClient());
  // @ts-expect-error: the wrong payload
  await queue.enqueue("welcome", { to: 1 });
  // @ts-expect-error: the payload of another type
  await queue.enqueueMany([{ type: "welcome", payload: 1 }]);

  const outcome = await queue.enqueueAndWait("welcome", { to: "a" });
  // @ts-expect-error: the job may not have succeeded
  outcome.output.sent;
  if (outcome.state === "succeeded") return outcome.output.sent;
  return (await new TestKit(app).run("welcome", { to: "a" })).output?.sent;
}

// Middleware, listeners, the catch-all handler and the admin
app.use(async (_payload, job, next) => void [job.enqueuedAt.getTime(), await next()]);
app.on("failed", (job, _error, state) => [job.id, state === "dead"]);
app.handle("*", (_payload, job) => job.type);
// @ts-expect-error There is no such event.
app.on("complete", () => {});
void app.start({ queues: { emails: 5 } }).then((worker) => worker.close());
void new Admin().job("emails", "id").then((job) => job?.outcome?.errorClass);

// The outbox
export async function inTransaction(pool: pg.Pool): Promise<string> {
  const queue = new Queue<Jobs>("emails", null);
  const ticket = await queue.enqueueIn(await pool.connect(), "welcome", { to: "a" });
  await queue.wait<"welcome">(ticket);
  // @ts-expect-error: a pool has no transaction
  await queue.enqueueIn(pool, "tidy", 1);
  // @ts-expect-error: the wrong payload
  await queue.enqueueIn(new pg.Client(), "welcome", 1);
  return queue.enqueueInSync({ placeholders: "?", run: (sql, values) => [sql.length, values.length] }, "tidy", 1).id;
}

// ackline/bullmq
const mails = new bullmq.Queue<{ to: string }, number>("mails", { connection: { host: "localhost" } });
void mails.add("welcome", { to: "ada" }, { backoff: { type: "fixed", delay: 5 } }).then((job) => job.returnvalue + 1);
// @ts-expect-error The data has another type.
void mails.add("welcome", { to: 1 });
// @ts-expect-error What is not supported has no type.
void mails.add("welcome", { to: "ada" }, { lifo: true });
new bullmq.Worker("mails", async (job: bullmq.Job<{ to: string }>) => job.data.to.length, { connection: {} })
  .on("completed", (job, result) => job.data.to.slice(result))
  .on("failed", (job, error) => [job?.id, error.message]);
