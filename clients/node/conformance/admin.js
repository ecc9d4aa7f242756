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

async function search(admin, queue, { state, ...filter }, times) {
  for (const name of ["since", "until"]) if (name in times) filter[name] = new Date(times[name] * 1000);
  const jobs = state ? admin.jobs(queue, state, filter) : admin.jobs(queue, filter);
  const found = [];
  for await (const { id, tags, payloadPreview } of jobs) found.push({ id, tags, payload_preview: payloadPreview });
  return found;
}

/** The producer's action `admin`. */
async function manage({ redis, prefix, queue, operation, state, type = null, payload, every, options = {}, ...rest }) {
  const admin = new Admin(redis.url, { prefix });
  const { id, key } = options;
  const only = key === undefined || key === null ? {} : { key };
  const operations = {
    job: async () => toPrinted(await admin.job(queue, id)),
    jobs: () => collect(admin.jobs(queue, state, only), "id"),
    search: () => search(admin, queue, options, rest),
    pause_type: () => admin.pauseType(queue, type),
    resume_type: () => admin.resumeType(queue, type),
    counts: () => admin.counts(queue),
    cancel: () => admin.cancel(queue, id),
    retry: () => admin.retry(queue, id),
    delete: () => admin.delete(queue, id),
    pause: () => admin.pause(queue, only),
    resume: () => admin.resume(queue, only),
    clear: () => admin.clear(queue, only),
    set_schedule: async () =>
      void (await admin.setSchedule(queue, id, { type, payload, tags: rest.tags }, { every: every * 1000 })),
    schedules: () => collect(admin.schedules(queue), "name"),
    remove_schedule: () => admin.removeSchedule(queue, id),
  };
  return operations[operation]();
}

module.exports = { manage };
