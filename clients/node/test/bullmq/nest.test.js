const assert = require("node:assert/strict");
const { test } = require("node:test");
const { Queue, Worker, configureNest } = require("ackline/bullmq");

test("configureNest sets both classes, and refuses what NestJS would make with BullMQ's own", () => {
  const BullModule = { queueClass: null, workerClass: null };
  class QueueEventsHost {}
  class Plain extends QueueEventsHost {}
  class WithHook extends QueueEventsHost {
    onModuleInit() {}
  }
  assert.throws(() => configureNest({ BullModule: {}, QueueEventsHost }), /has queueClass and workerClass/);
  configureNest({ BullModule, QueueEventsHost });
  assert.deepEqual([BullModule.queueClass, BullModule.workerClass], [Queue, Worker]);
  assert.throws(() => BullModule.registerFlowProducer({}), /registerFlowProducer is not supported/);
  assert.throws(() => BullModule.registerFlowProducerAsync({}), /registerFlowProducerAsync is not supported/);
  assert.throws(() => new Plain().onModuleInit(), /@QueueEventsListener Plain is not supported/);
  assert.throws(() => new WithHook().onApplicationBootstrap(), /@QueueEventsListener WithHook is not supported/);
});
