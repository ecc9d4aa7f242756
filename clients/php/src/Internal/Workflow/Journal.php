<?php

declare(strict_types=1);

namespace Ackline\Internal\Workflow;

use Ackline\Internal\Json;
use Ackline\Internal\Run;
use Ackline\PermanentFailure;
use Ackline\Suspended;
use Closure;
use JsonException;
use Throwable;

/**
 * Asks the worker, which keeps the journal, about a workflow's operations.
 *
 * @internal
 *
 * @phpstan-import-type Reply from Run
 */
final class Journal
{
    private ?string $runningStep = null;

    public function __construct(private readonly Run $run)
    {
    }

    /**
     * @param array<string, mixed> $members
     * @return Reply
     */
    public function ask(string $op, array $members): array
    {
        $this->refuseInsideStep('a workflow operation');
        try {
            $json = Json::encode($members);
        } catch (JsonException $error) {
            throw new PermanentFailure("the $op has no JSON form: {$error->getMessage()}");
        }
        return $this->request($op, substr($json, 1, -1));
    }

    /**
     * @param string $members The request's other members, as JSON.
     * @return Reply
     */
    public function request(string $op, string $members): array
    {
        $this->throwIfSuspended();
        $reply = $this->run->request($op, $members);
        $this->throwIfSuspended();
        return $reply;
    }

    /** A handler that has caught Suspended has not really got any further. */
    public function throwIfSuspended(): void
    {
        if ($this->run->suspended) {
            throw new Suspended();
        }
    }

    public function insideStep(string $name, Closure $function): mixed
    {
        $this->runningStep = $name;
        try {
            $result = $function();
        } catch (Throwable $error) {
            $this->run->exitIfInFork($error);
            throw $error;
        } finally {
            $this->runningStep = null;
        }
        $this->run->exitIfInFork();
        return $result;
    }

    /** A stored step's function does not run again, so whatever it asked for would be missing after a resume. */
    public function refuseInsideStep(string $what): void
    {
        if ($this->runningStep !== null) {
            throw new PermanentFailure("$what cannot be used inside a step; move it out of \"$this->runningStep\"");
        }
    }
}
