// Puts the worker's variables together, with the worker's own precedence.

import { readFileSync } from "node:fs";
import { isIP } from "node:net";
import { type ConnectionOptions, checkServerIdentity } from "node:tls";
import { secret, type Variables, variable } from "../variables.js";
import { type Address, type Host, parseAddress } from "./address.js";
import { toFlag } from "./parameters.js";

export interface Settings {
  hosts: Host[];
  socketPath: string | undefined;
  service: string | undefined;
  database: number;
  username: string | undefined;
  /** Returns the current password, since one in a file can change. */
  password: () => string | undefined;
  sentinelLogin: { username?: string; password?: string };
  tls: ConnectionOptions | undefined;
}

export function readSettings(from?: Variables): Settings {
  const address = parseAddress(
    variable("ACKLINE_REDIS", from) ?? variable("REDIS_URL", from) ?? "redis://127.0.0.1:6379",
  );
  const { hosts, socketPath, service, database = 0 } = address;
  const password = toPassword(address, from);
  if (!password() && (address.username ?? "default") !== "default") {
    throw new TypeError("The Redis URL names a user, and there is no password for it");
  }
  const sentinelLogin = {
    username: variable("ACKLINE_SENTINEL_USER", from),
    password: secret("ACKLINE_SENTINEL_PASSWORD", from),
  };
  if (service && sentinelLogin.username && !sentinelLogin.password) {
    throw new TypeError("ACKLINE_SENTINEL_USER needs ACKLINE_SENTINEL_PASSWORD");
  }
  const username = password() ? address.username : undefined;
  return { hosts, socketPath, service, database, username, password, sentinelLogin, tls: toTls(address, from) };
}

/** Adds the host's name to the TLS handshake of a lone server. Node sends none by default, and proxies route by it. */
export function withServerName(settings: Settings): Settings {
  const { tls, hosts } = settings;
  const name = hosts[0]?.host;
  return tls && name && !isIP(name) ? { ...settings, tls: { servername: name, ...tls } } : settings;
}

function toPassword(address: Address, from?: Variables): Settings["password"] {
  const file = variable("ACKLINE_REDIS_PASSWORD_FILE", from);
  const given = secret("ACKLINE_REDIS_PASSWORD", from) ?? address.password;
  if (!file) return () => given;
  const read = () => readFileSync(file, "utf8").replace(/^\ufeff|[\r\n]+$/g, "") || undefined;
  let last = read();
  return () => {
    try {
      last = read() ?? last;
    } catch {
      // A file can be missing or empty for a moment while it is being replaced.
    }
    return last;
  };
}

function toTls(address: Address, from?: Variables): ConnectionOptions | undefined {
  const caFile = variable("ACKLINE_REDIS_CA_FILE", from) ?? address.caFile;
  const certFile = variable("ACKLINE_REDIS_CERT_FILE", from) ?? address.certFile;
  const keyFile = variable("ACKLINE_REDIS_KEY_FILE", from) ?? address.keyFile;
  const serverName = variable("ACKLINE_REDIS_TLS_SERVER_NAME", from) ?? address.serverName;
  const insecure = toFlag(variable("ACKLINE_REDIS_INSECURE", from) ?? "false");
  if (insecure === undefined) throw new TypeError("ACKLINE_REDIS_INSECURE must be true or false");
  if (!address.tls) {
    if (!(caFile || certFile || keyFile || serverName || insecure)) return undefined;
    throw new TypeError("TLS settings are given, so the Redis URL must start with rediss");
  }
  if (keyFile && !certFile) throw new TypeError("A key file for Redis is given, and no certificate file");

  const ca = caFile === undefined ? undefined : readFileSync(caFile, "utf8");
  return {
    ca,
    // One file may hold both.
    ...(certFile && { cert: readFileSync(certFile), key: readFileSync(keyFile ?? certFile) }),
    ...(serverName && !isIP(serverName) && { servername: serverName }),
    rejectUnauthorized: !(insecure || address.insecure),
    checkServerIdentity(host, certificate) {
      // The server's own certificate in the CA file is trusted whatever its name.
      if (ca?.replace(/\s/g, "").includes(certificate.raw.toString("base64"))) return undefined;
      return checkServerIdentity(serverName ?? host, certificate);
    },
  };
}
