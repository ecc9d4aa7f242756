import { App } from "ackline";

const app = new App();

app.handle("welcome", async ({ to }, job) => {
  job.log(`Welcoming ${to}`);
  return { sent: true };
});

app.run();
