import { accessSync, constants, realpathSync, statSync } from "node:fs";
import { delimiter, join } from "node:path";
import { variable } from "./variables.js";

const PLATFORM_PACKAGE = `@ackline/${process.platform}-${process.arch}`;

/** The program named in `ACKLINE_BINARY`, or else that of this platform's package, or else the one on the `PATH`. */
export function findBinary(): string {
  const named = variable("ACKLINE_BINARY");
  if (named) return named;
  const found = inPackage() ?? onPath();
  if (found) return found;
  throw new Error(
    `This needs the ackline binary. Install the package ${PLATFORM_PACKAGE}, put the binary on the PATH, ` +
      "or name it in ACKLINE_BINARY",
  );
}

function inPackage(): string | undefined {
  try {
    return require.resolve(`${PLATFORM_PACKAGE}/bin/ackline`);
  } catch {
    return undefined;
  }
}

function onPath(): string | undefined {
  const folders = (process.env.PATH ?? "").split(delimiter).filter(Boolean);
  return folders.map((folder) => join(folder, "ackline")).find(isBinary);
}

function isBinary(path: string): boolean {
  try {
    accessSync(path, constants.X_OK);
    // npm puts this package's own launcher on the PATH, and that would start itself for ever.
    return statSync(path).isFile() && !/(node_modules\/\.bin\/ackline|\/launch-ackline)$/.test(realpathSync(path));
  } catch {
    return false;
  }
}
