<?php

declare(strict_types=1);

namespace Ackline;

use Ackline\Internal\Field;
use Ackline\Internal\Json;
use Ackline\Internal\Run;
use Ackline\Internal\Values\Decoder;
use Ackline\Internal\Values\Mismatch;
use Ackline\Internal\Values\Type;
use Ackline\Internal\Values\Value;
use JsonException;
use stdClass;

/**
 * A job's durable steps. Whenever the job resumes or is retried, its handler starts from the top, and each operation
 * that has finished returns its stored result. Any method throws Suspended when the job has to wait.
 *
 * Durations are in seconds, and $associative is that of json_decode().
 *
 * @phpstan-import-type Reply from Run
 */
final class Workflow
{
    private ?string $runningStep = null;

    /** @internal */
    public function __construct(private readonly Run $run, private readonly string $queue)
    {
    }

    /**
     * Runs the function unless its result is stored. A step that throws, or is cut off before it is stored, runs again.
     *
     * @template T
     * @param callable(): T $function It returns null, a scalar or arrays of those, or an instance of $as.
     * @param class-string|null $as
     * @return T
     */
    public function step(string $name, callable $function, ?string $as = null): mixed
    {
        $type = $as === null ? null : new Type([$as, 'null']);
        $reply = $this->ask('step', ['name' => $name]);
        if (($reply['status'] ?? null) === 'ready') {
            /** @var T */
            return $type === null
                ? $reply['value'] ?? null
                : self::decode("the step \"$name\" is stored, and its result", self::valueWithObjects($reply), $type);
        }
        $this->runningStep = $name;
        try {
            $result = $function();
        } finally {
            $this->runningStep = null;
        }
        $this->run->exitIfInFork();
        try {
            $json = $type === null
                ? Value::plain('result', $result, allowsObjects: false, forObjects: 'give step() its class in "as"')
                : Value::typed('result', $result, $type);
        } catch (InvalidValue $refusal) {
            throw new PermanentFailure("the step \"$name\" cannot be stored: {$refusal->getMessage()}");
        }
        $this->request('save_step', '"step":' . Json::encode($reply['step'] ?? null) . ",\"value\":$json");
        // The first run gets a copy, as a replay does.
        /** @var T */
        return $type === null ? Json::decode($json) : self::decode('result', Json::decode($json, false), $type);
    }

    /** Suspends the job, which then takes no slot and no process. */
    public function sleep(string $name, float $seconds): void
    {
        $this->ask('sleep', ['name' => $name, 'delay' => Field::delay('seconds', $seconds)]);
    }

    /**
     * Adds a job once, and returns its output. The queue is this job's own by default.
     *
     * @param class-string|null $as The class that the job's handler returns.
     * @throws ChildFailed
     */
    public function call(
        string $name,
        NewJob $job,
        ?string $queue = null,
        bool $associative = true,
        ?string $as = null,
    ): mixed {
        return $this->callAll($name, [$job], $queue, $associative, $as)[0];
    }

    /**
     * Adds jobs once, which can run at the same time.
     *
     * @param iterable<NewJob|array{NewJob, string}> $jobs A pair gives a job a queue other than $queue.
     * @param class-string|null $as The class that the jobs' handlers return.
     * @return list<mixed> Their outputs, in the same order.
     * @throws ChildFailed once all have ended.
     */
    public function callAll(
        string $name,
        iterable $jobs,
        ?string $queue = null,
        bool $associative = true,
        ?string $as = null,
    ): array {
        $children = [];
        foreach ($jobs as $job) {
            [$child, $itsQueue] = is_array($job) ? $job : [$job, $queue ?? $this->queue];
            $children[] = $child->describe($itsQueue);
        }
        /** @var list<stdClass> $values */
        $values = self::valueWithObjects($this->ask('call', ['name' => $name, 'jobs' => $children]));
        $outcomes = array_map(
            static fn (stdClass $value) => new Outcome(self::encode("an outcome of the call \"$name\"", $value)),
            $values,
        );
        $failures = array_filter($outcomes, static fn (Outcome $each) => !$each->succeeded() || $each->outputTruncated);
        if ($failures !== []) {
            throw new ChildFailed($name, $outcomes, array_values($failures));
        }
        $root = "the call \"$name\" has ended, and its output";
        return array_map(static fn (Outcome $outcome, stdClass $value): mixed => match (true) {
            $as !== null => self::decode($root, $value->output ?? $outcome->output, new Type([$as, 'null'])),
            $associative => $outcome->output,
            default => $value->output ?? $outcome->output,
        }, $outcomes, $values);
    }

    /** Returns the next signal of that name, even if it was sent earlier, or null once the timeout has passed. */
    public function waitForSignal(string $name, ?float $timeout = null, bool $associative = true): ?Signal
    {
        $limit = $timeout === null ? [] : ['timeout' => Field::delay('timeout', $timeout)];
        $reply = $this->ask('wait_for_signal', ['name' => $name] + $limit);
        if (!isset($reply['value'])) {
            return null;
        }
        /** @var array{payload: mixed}|stdClass $signal */
        $signal = $associative ? $reply['value'] : self::valueWithObjects($reply);
        return new Signal(is_array($signal) ? $signal['payload'] : $signal->payload);
    }

    /**
     * A stored step's function does not run again, so whatever it asked for would be missing after a resume.
     *
     * @internal
     */
    public function refuseInsideStep(string $what): void
    {
        if ($this->runningStep !== null) {
            throw new PermanentFailure("$what cannot be used inside a step; move it out of \"$this->runningStep\"");
        }
    }

    /**
     * @param array<string, mixed> $members
     * @return Reply
     */
    private function ask(string $op, array $members): array
    {
        $this->refuseInsideStep('a workflow operation');
        return $this->request($op, substr(self::encode("the $op", $members), 1, -1));
    }

    /** @return Reply */
    private function request(string $op, string $members): array
    {
        $reply = $this->run->suspended ? null : $this->run->request($op, $members);
        return $reply === null || $this->run->suspended ? throw new Suspended() : $reply;
    }

    /** @param Reply $reply */
    private static function valueWithObjects(array $reply): mixed
    {
        try {
            return Json::member($reply['line'], 'value');
        } catch (JsonException $error) {
            throw new PermanentFailure("a stored value cannot be decoded into objects: {$error->getMessage()}");
        }
    }

    private static function decode(string $root, mixed $value, Type $type): mixed
    {
        try {
            return Decoder::decode($value, $type);
        } catch (Mismatch $mismatch) {
            throw $mismatch->verdict($root);
        }
    }

    private static function encode(string $what, mixed $value): string
    {
        try {
            return Json::encode($value);
        } catch (JsonException $error) {
            throw new PermanentFailure("$what has no JSON form: {$error->getMessage()}");
        }
    }
}
