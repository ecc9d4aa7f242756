// The pool handler of the tests that use real processes.
const { once } = require("node:events");
const { App, Snooze } = require("ackline");

// It stands for an application's open connections, which must not keep the process alive.
setInterval(() => {}, 1000);

const meeting = [];
let stepsRun = 0;

new App({ slots: 8, onExit: async () => console.log("closed down") })
  .handle("echo", (payload) => payload)
  .handle("large", (length) => "x".repeat(length))
  .handle("surrogate", () => {
    throw new Error("half \ud83d");
  })
  .handle("meet", (count) => {
    const met = new Promise((resolve) => meeting.push(resolve));
    if (meeting.length === count) for (const resolve of meeting.splice(0)) resolve(process.pid);
    return met;
  })
  .handle("resume", async (_, job) => {
    if (job.checkpoint) return job.checkpoint;
    await job.saveCheckpoint({ row: 2n ** 60n });
    throw new Snooze(1);
  })
  .handle("chain", (_, job) => job.followUp("echo", "next", { id: "child" }))
  .handle("stop", async (_, job) => {
    job.progress("waiting");
    await once(job.signal, "abort");
    return job.signal.reason.reason;
  })
  .handle("together", (_, { workflow }) =>
    Promise.all([
      workflow.sleep("nap", 1),
      workflow.step("count", () => ++stepsRun),
      workflow.call("child", { type: "echo", payload: 2n ** 60n }),
      workflow.waitForSignal("go"),
    ]),
  )
  .handle("parent", (child, { workflow }) => workflow.call("child", child))
  .run();
