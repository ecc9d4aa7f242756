// The query of a Redis URL, in the spellings that the worker knows.

export interface Parameters {
  database?: number;
  tls?: boolean;
  username?: string;
  password?: string;
  caFile?: string;
  certFile?: string;
  keyFile?: string;
  serverName?: string;
  insecure?: boolean;
}

/** It returns `undefined` for a value that is not valid. */
type Reader = (text: string) => string | number | boolean | undefined;

function choice(yes: RegExp, no: RegExp): (text: string) => boolean | undefined {
  return (text) => {
    if (yes.test(text)) return true;
    return no.test(text) ? false : undefined;
  };
}

const YES = /^(true|t|yes|y|on|1)$/i;
const NO = /^(false|f|no|n|off|0)$/i;

export const toFlag = choice(YES, NO);

export function toDatabase(text: string): number | undefined {
  return /^\d+$/.test(text.trim()) ? Number(text) : undefined;
}

const toOppositeFlag = choice(NO, YES);
const toInsecure = choice(/^(ssl\.)?(cert_)?none$/i, /^(ssl\.)?(cert_)?(required|optional|full|ca)$/i);

/** The names are in lower case, and without `_` and `-`. */
const SPELLINGS: [names: string[], parameter: keyof Parameters, read: Reader][] = [
  [["db", "database", "dbindex", "defaultdatabase", "virtualhost"], "database", toDatabase],
  [["ssl", "tls", "usessl", "usetls"], "tls", toFlag],
  [["scheme"], "tls", choice(/^(tls|ssl|rediss)$/i, /^(tcp|redis|unix)$/i)],
  [["user", "username"], "username", String],
  [["pass", "password", "auth"], "password", String],
  [["sslcacerts", "ssl[cafile]"], "caFile", String],
  [["sslcertfile", "ssl[localcert]"], "certFile", String],
  [["sslkeyfile", "ssl[localpk]"], "keyFile", String],
  [["sslhost", "ssl[peername]", "tlsservername"], "serverName", String],
  [["sslcertreqs", "verifypeer"], "insecure", (text) => toInsecure(text) ?? toOppositeFlag(text)],
  [["ssl[verifypeer]", "rejectunauthorized"], "insecure", toOppositeFlag],
  [["skipverify", "insecure"], "insecure", toFlag],
];

/** No error quotes a value, which may be a secret. */
export function parseQuery(query: string): Parameters {
  const parameters: Record<string, unknown> = {};
  // `?ssl` alone is a flag, where `?ssl=` is a variable that was empty.
  for (const [name, text] of new URLSearchParams(query.replace(/(?<=^|&)(ssl|tls)(?=&|$)/gi, "$1=true"))) {
    if (text === "") continue;
    const spelling = SPELLINGS.find(([names]) => names.includes(name.toLowerCase().replace(/[_-]/g, "")));
    if (!spelling) {
      process.emitWarning(`The parameter "${name}" of the Redis URL means nothing to Ackline, and is ignored`);
      continue;
    }
    const [, parameter, read] = spelling;
    const value = read(text);
    if (value === undefined) throw new Error(`its parameter "${name}" is not valid`);
    if ((parameters[parameter] ?? value) !== value) throw new Error(`its parameter "${name}" contradicts another`);
    parameters[parameter] = value;
  }
  return parameters;
}
