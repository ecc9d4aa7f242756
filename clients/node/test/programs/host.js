// An application that has a worker inside it.

const { setTimeout: sleep } = require("node:timers/promises");
const { App } = require("ackline");

const app = new App()
  .handle("block", (milliseconds, job) => {
    console.log(`blocking in attempt ${job.attempt}`);
    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, milliseconds);
  })
  .handle("slow", async () => {
    console.log("started");
    await sleep(300);
  });

app.start({ queues: ["q"], concurrency: 2 }).then((worker) => {
  process.once("SIGTERM", () => worker.close().then(() => console.log("closed")));
  console.log("ready");
});
