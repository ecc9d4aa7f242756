// The no-op handler, for Ackline's Node library.
const { App } = require("ackline");

new App().handle("noop", async () => ({ ok: true })).run();
