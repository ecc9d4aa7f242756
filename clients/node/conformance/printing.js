const { OutputUnavailableError } = require("ackline");
// The library's own JSON functions, since Node's would round the large integers of a case on their way in and out.
const { parse } = require("../../../target/node/node_modules/ackline/dist/json.js");
const { serialize } = require("../../../target/node/node_modules/ackline/dist/serialize.js");

function toPrinted(outcome) {
  const { id, entryId, state, error, attempts, outputTruncated } = outcome;
  const printed = {
    id,
    entry_id: entryId,
    state,
    error,
    attempts,
    tags: outcome.tags,
    output_truncated: outputTruncated,
    error_class: outcome.errorClass,
    error_message: outcome.errorMessage,
    error_trace: outcome.errorTrace,
  };
  try {
    return { ...printed, output: outcome.output };
  } catch (thrown) {
    if (!(thrown instanceof OutputUnavailableError)) throw thrown;
    return { ...printed, output_unreadable: thrown.message };
  }
}

module.exports = { parse, serialize, toPrinted };
