// Workflows that the tests run both under a real worker and in the kit. Each notes its effects in the payload's file.
const { AsyncLocalStorage } = require("node:async_hooks");
const { once } = require("node:events");
const { appendFileSync, readFileSync } = require("node:fs");
const { setImmediate: nextTurn, setTimeout: pause } = require("node:timers/promises");
const { App, DisableKeyError, PermanentError, RetryError, Snooze } = require("ackline");

class PaymentError extends Error {}

class Declined extends PaymentError {
  #code;

  constructor(code) {
    super("declined");
    this.#code = code;
  }

  get code() {
    return this.#code;
  }
}

const app = new App()
  .handle("echo", (payload) => payload)
  .handle("bad", () => Promise.reject(new PermanentError("no")));
const context = new AsyncLocalStorage();

function define(type, handler) {
  const withNotes = ({ file, ...payload }, job) => {
    /** Returns how often the text has now been noted. */
    function note(text) {
      appendFileSync(file, `${text}\n`);
      return readFileSync(file, "utf8")
        .split("\n")
        .filter((line) => line === text).length;
    }
    const effect = (text) => job.workflow.step(text, () => note(text));
    return handler({ ...payload, file, note, effect }, job);
  };
  app.handle(type, withNotes, { backoff: 0 });
}

// Long enough that the worker does not wait it out inside the run.
const nap = (workflow) => workflow.sleep("nap", 300);

define("invoices", async ({ note }, { workflow }) => {
  const bob = new EventTarget();
  const bobIsDone = once(bob, "done");
  const uploads = await Promise.all(
    ["ada", "bob"].map(async (customer) => {
      const invoice = await workflow.step("render", async () => {
        if (customer === "ada") await bobIsDone;
        return `invoice of ${customer}`;
      });
      const upload = await workflow.step("upload", () => note(invoice) && `uploaded ${invoice}`);
      if (customer === "bob") bob.dispatchEvent(new Event("done"));
      return upload;
    }),
  );
  await nap(workflow);
  return uploads;
});

define("queries in branches", async ({ note, join, names }, { workflow }) => {
  // The query takes longer for Ada in the first run, and for Bob in the others.
  const slow = note("run") === 1 ? "ada" : "bob";
  const branches = ["ada", "bob"].map(async (customer) => {
    await pause(customer === slow ? 60 : 1);
    for (const page of [1, 2]) await workflow.step(names === "own" ? `render ${customer}` : "render", () => page);
    return workflow.step("upload", () => customer);
  });
  const results = join === "in turn" ? [await branches[0], await branches[1]] : await Promise[join](branches);
  await nap(workflow);
  return results.map((result) => result.value ?? result);
});

define("queries in a race", (_, { workflow }) =>
  Promise.race(
    [1, 30].map(async (delay) => {
      await pause(delay);
      await workflow.step("render", () => pause(100, delay));
      await nap(workflow);
    }),
  ),
);

define("queries in a loop", async (_, job) => {
  const results = [];
  for (const page of [1, 2, 3]) {
    await pause(1);
    results.push(await job.workflow.step("page", () => page));
    await job.saveCheckpoint(page);
    results.push(...(await Promise.all([10, 20].map((row) => job.workflow.step("row", () => page + row)))));
  }
  await nap(job.workflow);
  return results;
});

define("refund", async ({ note, effect }, { workflow }) => {
  try {
    return await workflow.step("ship", () => {
      if (note("ship") === 1) throw new Declined(402);
    });
  } catch (error) {
    if (!(error instanceof PaymentError && error.code === 402)) throw error;
    await effect("refund");
    await nap(workflow);
    return [error instanceof Declined, error.constructor === Declined, error.message];
  }
});

define("five tries", async ({ note }, { workflow }) => {
  for (let tries = 0; tries < 5; tries++) {
    await workflow.step("try", () => Promise.reject(note("try"))).catch(() => workflow.sleep("back off", 1));
  }
});

define("own retries", async ({ note, failures, error }, { workflow }) => {
  const errors = {
    plain: new Error("no"),
    permanent: new PermanentError("no"),
    soon: new RetryError("no", { retryIn: 1 }),
  };
  const options = { maxAttempts: 3, backoff: error === "soon" ? 3_600_000 : 1, maxBackoff: 3_600_000 };
  return workflow.step("flaky", () => note("flaky") <= failures && Promise.reject(errors[error]), options);
});

define("snooze in a step", async ({ note, effect, options }, { workflow }) => {
  try {
    await workflow.step("busy", () => note("busy") === 1 && Promise.reject(new Snooze(1)), options);
  } finally {
    await effect("audit");
  }
});

define("disabled in a step", ({ effect }, { workflow }) =>
  workflow.step("post", () => Promise.reject(new DisableKeyError("gone"))).catch(() => effect("caught")),
);

define("query after a race", async ({ effect }, { workflow }) => {
  await Promise.race([workflow.waitForSignal("paid"), nap(workflow)]);
  await pause(50);
  await effect("remind");
  await pause(50);
});

define("query beside a wait", async ({ effect }, { workflow }) => {
  await Promise.all([pause(50).then(() => effect("ask")), workflow.waitForSignal("approved")]);
});

app.handle("late first use", async ({ file }, job) => {
  await Promise.all([
    pause(1).then(() => job.workflow.waitForSignal("approved")),
    pause(80).then(() => job.workflow.step("ask", () => appendFileSync(file, "ask\n"))),
  ]);
});

define("slow query in a replay", async ({ note, effect }, { workflow }) => {
  const query = pause(note("run") === 1 ? 1 : 3500);
  await Promise.all([query.then(() => effect("slow")), effect("quick")]);
  await nap(workflow);
});

define("unseen branch", async ({ effect }, { workflow }) => {
  void pause(500).then(() => effect("lost"));
  await workflow.waitForSignal("go");
});

define("blip after a cancel", async ({ note, effect }, { workflow }) => {
  if (note("run") === 2) throw new Error("blip");
  workflow.onCancel(() => effect("refund"));
  await effect("charge");
  await workflow.waitForSignal("go");
});

define("race", async ({ effect }, { workflow }) => {
  const winner = await Promise.race(["approve", "reject"].map((name) => workflow.waitForSignal(name).then(() => name)));
  await effect(winner);
  await workflow.waitForSignal("finish");
  return winner;
});

define("first", async ({ of, later }, { workflow }) => [
  await workflow.first("decision", of),
  later ? await workflow.waitForSignal(later) : null,
]);

define("transaction", async ({ note }, { workflow }) => {
  const rows = [];
  await workflow.step("insert", () => rows.push("row"));
  await workflow.waitForSignal("go");
  note(`committed ${rows.length}`);
});

define("changing list", async ({ note }, { workflow }) => {
  const customers = note("run") === 1 ? ["ada", "bob"] : ["ada", "eve"];
  await workflow.callAll(
    "invoices",
    customers.map((payload) => ({ type: "echo", payload })),
  );
  await nap(workflow);
});

define("patched", async ({ note, effect }, { workflow }) => {
  const isDeployed = note("run") > 1;
  const before = isDeployed && (await workflow.patched("before"));
  await effect(before ? "new" : "old");
  await workflow.waitForSignal("go");
  return [before, await workflow.patched("after")];
});

define("countdown", async ({ file, left, note, followUp }, job) => {
  await job.workflow.step("tick", () => note(`tick ${left}`));
  if (followUp) job.followUp("echo", null);
  if (left > 0) await job.workflow.continueAsNew({ file, left: left - 1 });
  return job.id;
});

define("trip", async ({ note, effect }, { workflow }) => {
  for (const part of ["flight", "hotel"]) {
    await effect(`book ${part}`);
    context.run(part, () =>
      workflow.onCancel(async () => {
        await effect(`cancel ${context.getStore()}`);
        await nextTurn();
        await workflow.sleep("settle", 1);
        if (part === "hotel" && note("tried") === 1) throw new Error("not yet");
      }),
    );
  }
  await workflow.waitForSignal("go");
  workflow.onCancel(() => effect("never registered"));
});

define("stray branch", async ({ effect }, { workflow }) => {
  const cleanUp = new EventTarget();
  workflow.onCancel(async () => {
    cleanUp.dispatchEvent(new Event("begun"));
    await effect("clean up");
  });
  void once(cleanUp, "begun").then(() => effect("ship"));
  await workflow.waitForSignal("go");
});

module.exports = { app };

if (require.main === module) app.run();
