// The handlers of sharing.test.js, whose jobs have one process in common.
const { AsyncLocalStorage } = require("node:async_hooks");
const { fork } = require("node:child_process");
const { EventEmitter, once } = require("node:events");
const { setImmediate: nextTurn } = require("node:timers/promises");
const { App, connectRedis, Queue } = require("ackline");

const tenant = new AsyncLocalStorage();
tenant.enterWith("none");

const events = new EventEmitter();
/** Waits, in the caller's own context, until another job or the test has raised a flag. */
const raised = (flag) => once(events, flag);
const raise = (flag) => events.emit(flag);

// It stands for a connection that was opened at start-up, and that has no listener for its errors.
raised("break").then(() => setImmediate(() => events.emit("error", new Error("the shared connection broke"))));

const failures = {
  rejection: () => void Promise.reject(new Error("left behind")),
  exception: () =>
    setImmediate(() => {
      throw Object.assign(new Error("left behind"), { token: "hunter2" });
    }),
};

let client;

new App()
  .handle("pid", () => process.pid)
  .handle("enter", async ({ name, when }, { workflow }) => {
    const before = tenant.getStore();
    if (when === "later") await nextTurn();
    if (when === "after a step") await workflow.step("step", () => {});
    tenant.enterWith(name);
    await nextTurn();
    return [before, tenant.getStore()];
  })
  .handle("leave", (kind) => void raised("go").then(failures[kind]))
  .handle("raise", async (flag) => {
    raise(flag);
    for (let turn = 0; turn < 3; turn++) await nextTurn();
    return process.pid;
  })
  .handle("stray", (kind) => new Promise(() => failures[kind]()))
  .handle("bystander", async (_, job) => {
    if (job.checkpoint) return "ran again";
    await job.saveCheckpoint(true);
    job.log("standing by");
    await raised("never");
  })
  .handle("later", (flag) => void process.once("SIGUSR2", () => raise(flag)))
  .handle("fork", async () => (await once(fork(__filename, { stdio: "ignore" }), "exit"))[0])
  .handle("enqueue", async () => {
    client ??= await connectRedis(require("redis"));
    await new Queue("other", client).enqueue("t", null);
    return process.pid;
  })
  .run();
