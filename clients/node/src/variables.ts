// Reads the worker's variables as the worker does.

export type Variables = Record<string, string | undefined>;

/** A variable exactly as it is, unless it is empty. */
export function secret(name: string, from: Variables = process.env): string | undefined {
  return from[name] || undefined;
}

/** A variable without the white space and quotes around it, which env files leave, unless nothing else is there. */
export function variable(name: string, from?: Variables): string | undefined {
  const value = secret(name, from)?.trim();
  return value?.replace(/^(["'])(.*)\1$/s, "$2") || undefined;
}
