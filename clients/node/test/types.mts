// It is only compiled, against the installed package, as both ESM and CommonJS.
import { App, Queue } from "ackline";
import { TestKit } from "ackline/testing";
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
app.handle("tidy", () => {}, { parse: Number });
// @ts-expect-error: the wrong output
app.handle("welcome", () => "sent");
// @ts-expect-error: an undeclared type
app.handle("other", () => {});

export async function produce(): Promise<boolean | undefined> {
  await new Queue("any", createCluster({ rootNodes: [] })).enqueue("anything", 1);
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
