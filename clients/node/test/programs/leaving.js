const { setTimeout: sleep } = require("node:timers/promises");
const { App } = require("ackline");

async function onExit() {
  await sleep(1200);
  console.log("closed down slowly");
}

new App({ onExit })
  .handle("t", () => "done")
  .on("completed", (job, output) => console.log(`completed ${job.type}: ${output}`))
  .run();
