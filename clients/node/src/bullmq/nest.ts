import { UnsupportedError } from "./errors.js";
import { Queue } from "./queue.js";
import { refuseMembers } from "./unsupported.js";
import { Worker } from "./worker.js";

/** The exports of `@nestjs/bullmq` that are changed. */
interface NestExports {
  BullModule: object;
  QueueEventsHost: { prototype: object };
}

/**
 * Has `@nestjs/bullmq` use Ackline's `Queue` and `Worker`. It makes flow producers and listeners for a queue's events with
 * BullMQ's own classes, which know nothing of Ackline's jobs, so an application with one of those then fails to start.
 */
export function configureNest({ BullModule, QueueEventsHost }: NestExports): void {
  if (!BullModule || !QueueEventsHost || !("queueClass" in BullModule && "workerClass" in BullModule)) {
    throw new TypeError(
      "configureNest needs the exports of a version of @nestjs/bullmq that has queueClass and workerClass",
    );
  }
  Object.assign(BullModule, { queueClass: Queue, workerClass: Worker });
  refuseMembers(BullModule, "BullModule", "registerFlowProducer registerFlowProducerAsync");
  function refuse(this: object): never {
    throw new UnsupportedError(`The @QueueEventsListener ${this.constructor.name}`, "Use @OnWorkerEvent");
  }
  // NestJS calls both hooks on each provider as it starts. A listener may well have one of its own.
  Object.assign(QueueEventsHost.prototype, { onModuleInit: refuse, onApplicationBootstrap: refuse });
}
