// Handlers that end up with an open wait. Those in BUSY also await something else, and those in IDLE do not.
const { setTimeout: pause } = require("node:timers/promises");
const { App } = require("ackline");

const query = () => new Promise(() => {});
const wait = (workflow) => workflow.waitForSignal("go");
const helper = async (workflow) => (await wait(workflow)).payload;
const quick = (workflow) => workflow.sleep("quick", 1);

const BUSY = {
  "a query beside a wait": (workflow) => Promise.all([query(), wait(workflow)]),
  "a query in a nested branch": (workflow) =>
    Promise.allSettled([wait(workflow), Promise.any([helper(workflow), quick(workflow).then(query)])]),
  "a query that races a wait": (workflow) => Promise.race([query(), helper(workflow)]),
  "a query after a race": (workflow) => Promise.race([wait(workflow), quick(workflow)]).then(query),
  "a query after a race of helpers": (workflow) => Promise.race([helper(workflow), quick(workflow)]).then(query),
  async "a query before a wait is awaited"(workflow) {
    const approval = wait(workflow);
    await query();
    await approval;
  },
  async "a query beside a listener"(workflow) {
    void wait(workflow)
      .then(() => {})
      .catch(() => {})
      .finally(() => {});
    await query();
  },
  async "a query beside a loser that has come to a wait late"(workflow) {
    await Promise.race([quick(workflow), pause(30).then(() => wait(workflow))]);
    await query();
  },
};

const IDLE = {
  "a wait": wait,
  "a chain": (workflow) =>
    wait(workflow)
      .then(() => {})
      .catch(() => {})
      .finally(() => {}),
  "a wait in a promise of its own": (workflow) => new Promise((...settle) => wait(workflow).then(...settle)),
  "nested waits": (workflow) => Promise.all([1, helper(workflow), Promise.race([wait(workflow), helper(workflow)])]),
  "a query that has ended": (workflow) => Promise.all([pause(30), wait(workflow)]),
  "a wait after a race": (workflow) => Promise.race([helper(workflow), quick(workflow)]).then(() => wait(workflow)),
  "a wait after a timeout that has lost": (workflow) => Promise.race([pause(1), query()]).then(() => wait(workflow)),
  "a wait after a rejection": (workflow) => Promise.all([Promise.reject(), wait(workflow)]).catch(() => wait(workflow)),
  async "a loser that is awaited again"(workflow) {
    const approval = helper(workflow);
    for (const _ of [1, 2]) await Promise.race([approval, quick(workflow)]);
    await approval;
  },
  "branches that share a wait"(workflow) {
    const gate = wait(workflow);
    return Promise.all([gate, gate.then(() => {}), (async () => await gate)()]);
  },
  async "timers and what a step has left running"(workflow) {
    setInterval(() => {}, 5);
    await workflow.step("connect", () => void pause(1).then(() => Promise.all([query(), query()])));
    await pause(20);
    await wait(workflow);
  },
};

module.exports = { BUSY, IDLE };

if (require.main === module) {
  const app = new App();
  for (const [type, code] of Object.entries({ ...BUSY, ...IDLE })) app.handle(type, (_, job) => code(job.workflow));
  app.run();
}
