const { Admin } = require("ackline");

async function collect(items, member) {
  const values = [];
  for await (const item of items) values.push(item[member]);
  return values;
}

function toPrinted(job) {
  if (!job) return null;
  const { id, state, type, key, attempts, progress, outcome } = job;
  return { id, state, type, key, attempts, progress, error_class: outcome?.errorClass ?? null };
}

/** The producer's action `admin`. */
async function manage({ redis, prefix, queue, operation, state, type = null, payload, every, options = {} }) {
  const admin = new Admin(redis.url, { prefix });
  const { id, key } = options;
  const only = key === undefined || key === null ? {} : { key };
  const operations = {
    job: async () => toPrinted(await admin.job(queue, id)),
    jobs: () => collect(admin.jobs(queue, state, only), "id"),
    counts: () => admin.counts(queue),
    cancel: () => admin.cancel(queue, id),
    retry: () => admin.retry(queue, id),
    delete: () => admin.delete(queue, id),
    pause: () => admin.pause(queue, only),
    resume: () => admin.resume(queue, only),
    clear: () => admin.clear(queue, only),
    set_schedule: async () => void (await admin.setSchedule(queue, id, { type, payload }, { every: every * 1000 })),
    schedules: () => collect(admin.schedules(queue), "name"),
    remove_schedule: () => admin.removeSchedule(queue, id),
  };
  return operations[operation]();
}

module.exports = { manage };
