// Requests to the HTTP API.

import * as http from "node:http";
import * as https from "node:https";
import { checkName } from "../checks.js";

/** A request was refused, or Redis did not answer. `status` is that of the HTTP API. */
export class AdminError extends Error {
  override name = "AdminError";

  /** @param added If a request with several jobs has failed midway, how many of them were surely added. */
  constructor(
    message: string,
    readonly status: number,
    readonly added = 0,
  ) {
    super(message);
  }
}

/** @internal */
export interface Endpoint {
  /** Where to send the next request. Its `path` is what comes before `/api/v1`. */
  locate(): Promise<http.RequestOptions & { token: string }>;
  close(): Promise<void>;
}

type Query = Record<string, string | number | boolean | null | undefined>;

const SILENCE = 300_000;

/** @internal */
export class Api {
  constructor(
    readonly endpoint: Endpoint,
    readonly parse: (json: string) => unknown,
  ) {}

  /** `path` is below `queues`, and its parts can be any name. A body that is a string is JSON already. */
  async request<Reply = void>(method: string, path: string[], query: Query = {}, body?: unknown): Promise<Reply> {
    const target = ["/api/v1/queues", ...path.map(toSegment)].join("/") + toSearch(query);
    const { token, ...place } = await this.endpoint.locate();
    const options = { ...place, method, path: (place.path ?? "") + target, timeout: SILENCE };
    const { status, type, text } = await exchange(
      { ...options, headers: { authorization: `Bearer ${token}` } },
      body === undefined || typeof body === "string" ? body : JSON.stringify(body),
    );
    if (status < 300 && (text === "" || type.startsWith("application/json"))) {
      return (text === "" ? undefined : this.parse(text)) as Reply;
    }
    if (!type.startsWith("application/problem+json")) {
      throw new AdminError(`The server has answered ${status}, and not as Ackline's API does`, 502);
    }
    const { detail, added } = JSON.parse(text) as { detail: string; added?: number };
    throw new AdminError(detail, status, added);
  }

  /** The same, but it returns `undefined` if there is no such thing. */
  async find<Reply>(path: string[], query?: Query): Promise<Reply | undefined> {
    try {
      return await this.request<Reply>("GET", path, query);
    } catch (error) {
      if (hasStatus(error, 404)) return undefined;
      throw error;
    }
  }

  async *pages<Item>(path: string[], query: Query = {}): AsyncGenerator<Item> {
    let cursor: string | null = null;
    do {
      const page: { items: Item[]; next: string | null } = await this.request("GET", path, {
        limit: 200,
        ...query,
        cursor,
      });
      yield* page.items;
      cursor = page.next;
    } while (cursor !== null);
  }
}

/** @internal */
export function hasStatus(error: unknown, status: number): error is AdminError {
  return error instanceof AdminError && error.status === status;
}

/** @internal The API of `ackline serve`. No error quotes the URL or the token. */
export function remoteEndpoint(url: string, token: string): Endpoint {
  let parsed: URL | undefined;
  try {
    parsed = new URL(url);
  } catch {
    // Its error holds the text.
  }
  if (parsed?.protocol !== "http:" && parsed?.protocol !== "https:") {
    throw new TypeError("The URL of the API must start with http:// or https://");
  }
  if (typeof token !== "string" || !/^[!-~]+$/.test(token.trim())) {
    throw new TypeError("A token is made of printable ASCII characters");
  }
  const place = {
    protocol: parsed.protocol,
    hostname: parsed.hostname.replace(/^\[|\]$/g, ""),
    port: parsed.port,
    path: parsed.pathname.replace(/(\/api\/v1)?\/*$/, ""),
    token: token.trim(),
  };
  return { locate: async () => place, close: async () => {} };
}

function toSegment(name: string): string {
  const segment = encodeURIComponent(checkName(name, "A queue, an id, a key or a name"));
  // A proxy would take these for steps in the path.
  return /^\.\.?$/.test(segment) ? segment.replaceAll(".", "%2E") : segment;
}

function toSearch(query: Query): string {
  const given = Object.entries(query).filter(([, value]) => value !== undefined && value !== null);
  return given.length === 0
    ? ""
    : `?${given.map(([name, value]) => `${name}=${encodeURIComponent(`${value}`)}`).join("&")}`;
}

function exchange(options: http.RequestOptions, body: string | undefined) {
  return new Promise<{ status: number; type: string; text: string }>((resolve, reject) => {
    const request = (options.protocol === "https:" ? https : http).request(options, (response) => {
      let text = "";
      response.setEncoding("utf8").on("error", reject);
      response.on("data", (chunk: string) => {
        text += chunk;
      });
      response.on("end", () => {
        resolve({ status: response.statusCode ?? 0, type: response.headers["content-type"] ?? "", text });
      });
    });
    request.on("timeout", () => request.destroy(new AdminError("The API has not answered for 5 minutes", 504)));
    request.on("error", reject).end(body);
  });
}
