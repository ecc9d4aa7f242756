<?php

declare(strict_types=1);

namespace Ackline;

use Ackline\Internal\Field;
use Ackline\Internal\Json;
use Ackline\Internal\Run;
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
     * @param callable(): mixed $function
     * @return mixed The result after a round trip through JSON, with objects as arrays, in the first run as well.
     */
    public function step(string $name, callable $function): mixed
    {
        $reply = $this->ask('step', ['name' => $name]);
        if (($reply['status'] ?? null) === 'ready') {
            return $reply['value'] ?? null;
        }
        $this->runningStep = $name;
        try {
            $result = $function();
        } finally {
            $this->runningStep = null;
        }
        $json = self::encode("the result of the step \"$name\"", $result);
        $this->request('save_step', '"step":' . Json::encode($reply['step'] ?? null) . ",\"value\":$json");
        return Json::decode($json);
    }

    /** Suspends the job, which then takes no slot and no process. */
    public function sleep(string $name, float $seconds): void
    {
        $this->ask('sleep', ['name' => $name, 'delay' => Field::delay('seconds', $seconds)]);
    }

    /**
     * Adds a job once, and returns its output. The queue is this job's own by default.
     *
     * @throws ChildFailed
     */
    public function call(string $name, NewJob $job, ?string $queue = null, bool $associative = true): mixed
    {
        return $this->callAll($name, [$job], $queue, $associative)[0];
    }

    /**
     * Adds jobs once, which can run at the same time.
     *
     * @param iterable<NewJob|array{NewJob, string}> $jobs A pair gives a job a queue other than $queue.
     * @return list<mixed> Their outputs, in the same order.
     * @throws ChildFailed once all have ended.
     */
    public function callAll(string $name, iterable $jobs, ?string $queue = null, bool $associative = true): array
    {
        $children = [];
        foreach ($jobs as $job) {
            [$child, $itsQueue] = is_array($job) ? $job : [$job, $queue ?? $this->queue];
            $children[] = $child->describe('a called job', $itsQueue);
        }
        /** @var list<stdClass> $values */
        $values = self::valueWithObjects($this->ask('call', ['name' => $name, 'jobs' => $children]));
        $outcomes = $outputs = $failures = [];
        foreach ($values as $value) {
            $outcomes[] = $outcome = new Outcome(self::encode("an outcome of the call \"$name\"", $value));
            $outputs[] = $associative ? $outcome->output : $value->output ?? $outcome->output;
            if (!$outcome->succeeded() || $outcome->outputTruncated) {
                $failures[] = $outcome;
            }
        }
        return $failures === [] ? $outputs : throw new ChildFailed($name, $outcomes, $failures);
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
            throw new PermanentFailure("an output or signal cannot be decoded into objects: {$error->getMessage()}");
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
