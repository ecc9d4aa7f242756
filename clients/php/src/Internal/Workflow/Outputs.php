<?php

declare(strict_types=1);

namespace Ackline\Internal\Workflow;

use Ackline\ChildFailed;
use Ackline\Internal\Json;
use Ackline\Outcome;
use Ackline\PermanentFailure;
use JsonException;
use stdClass;

/**
 * Turns the outcomes of a workflow's children into their outputs.
 *
 * @internal
 */
final class Outputs
{
    /**
     * @param list<stdClass> $stored
     * @param class-string|null $as
     * @return list<mixed>
     * @throws ChildFailed
     */
    public static function of(string $call, array $stored, bool $associative, ?string $as): array
    {
        try {
            $outcomes = array_map(static fn (stdClass $each) => new Outcome(Json::encode($each)), $stored);
        } catch (JsonException $error) {
            throw new PermanentFailure("an outcome of the call \"$call\" has no JSON form: {$error->getMessage()}");
        }
        $failures = array_filter($outcomes, static fn (Outcome $each) => !$each->succeeded() || $each->outputTruncated);
        if ($failures !== []) {
            throw new ChildFailed($call, $outcomes, array_values($failures));
        }
        $root = "the call \"$call\" has ended, and its output";
        return array_map(static fn (Outcome $outcome, stdClass $withObjects): mixed => match (true) {
            $as !== null => StoredValue::asInstance($root, $withObjects->output ?? $outcome->output, $as),
            $associative => $outcome->output,
            default => $withObjects->output ?? $outcome->output,
        }, $outcomes, $stored);
    }
}
