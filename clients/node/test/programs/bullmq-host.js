// An application on ackline/bullmq, which a job can kill.

const { Worker } = require("ackline/bullmq");

const [name, url, maxStalledCount] = process.argv.slice(2);
const kill = async () => process.kill(process.pid, "SIGKILL");
const worker = new Worker(name, kill, {
  connection: { url },
  lockDuration: 500,
  maxStalledCount: Number(maxStalledCount),
});
worker.on("stalled", (id) => console.log(`stalled ${id}`));
worker.on("failed", (_, error) => worker.close().then(() => console.log(error.message)));
