// The child process `ackline worker --pool-socket`, which renews leases whatever this process does.

import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { createServer, type Socket } from "node:net";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { findBinary } from "../binary.js";
import { makeScratch, removeScratch } from "../scratch.js";
import type { Variables } from "../variables.js";

export interface Launch {
  flags: string[];
  environment: Variables;
  /** The text of its config file. Without it, it looks for one as usual. */
  config?: string;
  /** Takes one connection for each slot. To give up on a job, the child closes that one and opens another. */
  serve(socket: Socket): void;
  /** The child has ended by itself after it had started, and is started again. */
  onError(error: Error): void;
}

const RESTART_DELAY = 1000;

export class WorkerProcess {
  /** Resolves once the child has connected, or has been stopped before that. */
  readonly ready: Promise<void>;
  /** Resolves once the child and all its connections have gone for good. */
  readonly ended: Promise<void>;

  readonly #launch: Launch;
  readonly #stopping = new AbortController();
  #child: ChildProcess | undefined;
  #hasStarted = false;

  constructor(launch: Launch) {
    this.#launch = launch;
    let running: Promise<void> | undefined;
    this.ready = new Promise((resolve, reject) => {
      running = this.#run(resolve).then(resolve, reject);
    });
    this.ended = running as Promise<void>;
  }

  /** Takes no more jobs. With `force`, the running ones go back to their queue at once. */
  stop(force = false): Promise<void> {
    if (!this.#stopping.signal.aborted) this.#child?.kill("SIGTERM");
    // It has to be another signal, since the child takes a quick repeat for an echo.
    if (force) this.#child?.kill("SIGINT");
    this.#stopping.abort();
    return this.ended;
  }

  async #run(onReady: () => void): Promise<void> {
    const { flags, config, serve, onError } = this.#launch;
    const folder = makeScratch();
    const server = createServer((socket) => {
      this.#hasStarted = true;
      serve(socket);
      onReady();
    });
    try {
      const path = join(folder, "socket");
      const args = ["worker", ...flags, `--pool-socket=${path}`];
      if (config !== undefined) {
        writeFileSync(join(folder, "ackline.toml"), config);
        args.push(`--config=${join(folder, "ackline.toml")}`);
      }
      // Under the cluster module, the primary process would otherwise own the socket.
      await once(server.listen({ path, exclusive: true, backlog: 4096 }), "listening");
      const { signal } = this.#stopping;
      while (!signal.aborted) {
        const error = await this.#spawn(args);
        if (signal.aborted) break;
        if (!this.#hasStarted) throw error;
        onError(error);
        await sleep(RESTART_DELAY, undefined, { signal }).catch(() => {});
      }
    } finally {
      await new Promise((resolve) => server.close(resolve));
      removeScratch(folder);
    }
  }

  /** Resolves when the child has ended, with what to say if it should not have. */
  #spawn(args: string[]): Promise<Error> {
    const env = { ACKLINE_LOG: "warn", ...this.#launch.environment };
    // In a session of its own, Ctrl+C reaches only the application, which then closes the worker in good order.
    const child = spawn(findBinary(), args, { env, detached: true, stdio: ["pipe", "ignore", "pipe"] });
    this.#child = child;
    let printed = "";
    child.stderr?.setEncoding("utf8").on("data", (text: string) => {
      printed = (printed + text).slice(-2000);
      process.stderr.write(text);
    });
    return new Promise((resolve) => {
      child.on("error", (cause) => resolve(new Error(`The ackline binary did not start: ${cause.message}`, { cause })));
      child.on("close", (code, signal) => {
        const lastWords = code ? `:\n${printed.trim()}` : "";
        resolve(new Error(`The ackline worker has ended with ${signal ?? code}${lastWords}`));
      });
    });
  }
}
