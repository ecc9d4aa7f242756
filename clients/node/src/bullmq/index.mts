// Only a wrapper, so that `instanceof` holds in a program that both imports and requires the package.
export * from "./index.js";
