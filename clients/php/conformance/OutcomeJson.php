<?php

declare(strict_types=1);

namespace Ackline\Conformance;

use Ackline\Outcome;
use Ackline\OutputUnavailable;

/** An outcome as the producer and the kit print it. */
final class OutcomeJson
{
    public static function of(Outcome $outcome): string
    {
        $shown = json_decode($outcome->json);
        $shown->entry_id = $outcome->entryId;
        $shown->output_truncated = $outcome->outputTruncated;
        $shown->tags = $outcome->tags;
        $shown->error = $outcome->error;
        $shown->error_class = $outcome->errorClass;
        $shown->error_message = $outcome->errorMessage;
        $shown->error_trace = $outcome->errorTrace;
        try {
            // The stored JSON is what is printed, since arrays would turn {} into [].
            $outcome->output;
            $shown->output ??= null;
        } catch (OutputUnavailable $error) {
            unset($shown->output);
            $shown->output_unreadable = $error->getMessage();
        }
        return json_encode($shown, JSON_PRESERVE_ZERO_FRACTION | JSON_THROW_ON_ERROR);
    }
}
