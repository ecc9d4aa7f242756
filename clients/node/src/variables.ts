// Reads the worker's variables as the worker does.

/** A variable exactly as it is, unless it is empty. */
export function secret(name: string): string | undefined {
  return process.env[name] || undefined;
}

/** A variable without the white space and quotes around it, which env files leave, unless nothing else is there. */
export function variable(name: string): string | undefined {
  const value = secret(name)?.trim();
  return value?.replace(/^(["'])(.*)\1$/s, "$2") || undefined;
}
