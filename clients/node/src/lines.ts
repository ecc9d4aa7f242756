/** Returns a function that takes a stream's chunks, and passes on each whole line. */
export function splitLines(onLine: (line: string) => void): (chunk: string) => void {
  let partialLine = "";
  return (chunk) => {
    let start = 0;
    for (let end = chunk.indexOf("\n"); end !== -1; end = chunk.indexOf("\n", start)) {
      const line = partialLine + chunk.slice(start, end);
      partialLine = "";
      start = end + 1;
      onLine(line);
    }
    partialLine += chunk.slice(start);
  };
}
