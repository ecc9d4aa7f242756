// The child process `ackline private-api`, which serves the HTTP API on a private socket until its stdin closes.

import { spawn } from "node:child_process";
import { randomBytes } from "node:crypto";
import { Agent } from "node:http";
import type { Socket } from "node:net";
import { findBinary } from "../binary.js";
import { splitLines } from "../lines.js";
import type { Variables } from "../variables.js";
import { AdminError, type Endpoint } from "./api.js";

/** All who use the same settings share one. */
const servers = new Map<string, Server>();

class Server {
  readonly users = new Set<Endpoint>();
  readonly place: ReturnType<Endpoint["locate"]>;
  readonly stop: () => void;

  constructor(key: string, environment: Variables) {
    const token = randomBytes(24).toString("hex");
    const env = { ...environment, ACKLINE_API_TOKEN: token, ACKLINE_API_TOKEN_FILE: undefined, ACKLINE_LOG: "error" };
    // In a session of its own, it outlasts Ctrl+C, so that the application can use it while shutting down.
    const child = spawn(findBinary(), ["private-api"], { env, detached: true });
    const forget = () => servers.get(key) === this && servers.delete(key);
    this.stop = () => {
      forget();
      child.stdin.destroy();
    };
    let printed = "";
    child.stderr.setEncoding("utf8").on("data", (text: string) => {
      printed = (printed + text).slice(-2000);
    });
    this.place = new Promise((resolve, reject) => {
      const fail = (why: string) => {
        forget();
        reject(new AdminError(`The ackline binary did not start: ${why}`, 503));
      };
      child.on("error", (error) => fail(error.message)).on("close", () => fail(printed.trim()));
      const listening = splitLines((socketPath) => {
        child.unref();
        for (const pipe of child.stdio) (pipe as Socket).unref();
        resolve({ socketPath, token, agent: new Agent({ keepAlive: true, maxSockets: 32 }) });
      });
      child.stdout?.setEncoding("utf8").on("data", listening);
    });
  }
}

/** The child starts with the first request, and again if it has gone. It does not keep Node alive. */
export function privateEndpoint(environment: Variables): Endpoint {
  const key = JSON.stringify(Object.entries(environment).filter(([name]) => /^(ACKLINE_|REDIS_URL$)/.test(name)));
  const endpoint: Endpoint = {
    async locate() {
      const server = servers.get(key) ?? new Server(key, environment);
      servers.set(key, server);
      server.users.add(endpoint);
      return server.place;
    },
    async close() {
      const server = servers.get(key);
      if (server?.users.delete(endpoint) && server.users.size === 0) server.stop();
    },
  };
  return endpoint;
}
