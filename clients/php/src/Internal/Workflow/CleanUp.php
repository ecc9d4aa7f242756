<?php

declare(strict_types=1);

namespace Ackline\Internal\Workflow;

use Ackline\Internal\Json;
use Ackline\Internal\Run;
use Closure;
use Throwable;

/**
 * The functions that a workflow wants run if it is cancelled.
 *
 * @internal
 */
final class CleanUp
{
    private const MAX_MESSAGE = 4000;

    public bool $hasStarted = false;
    /** @var list<Closure> */
    private array $functions = [];

    public function __construct(private readonly Run $run)
    {
    }

    public function add(Closure $function): void
    {
        if ($this->functions === [] && !$this->hasStarted) {
            $this->run->send('on_cancel');
        }
        $this->functions[] = $function;
    }

    /**
     * Runs the functions, last first, unless the worker suspends the job.
     *
     * @param ?Throwable $failure What the handler has thrown, if it has failed.
     */
    public function run(?Throwable $failure): void
    {
        // The handler was suspended where its stored answers end, but the clean-up goes on from there.
        $this->run->suspended = false;
        $error = $failure === null ? null : [
            'class' => get_debug_type($failure),
            'message' => substr($failure->getMessage(), 0, self::MAX_MESSAGE),
        ];
        $this->run->request('clean_up', substr(Json::encodeLossy(['error' => $error]), 1, -1));
        $this->hasStarted = true;
        while (!$this->isSuspended() && ($function = array_pop($this->functions)) !== null) {
            $function();
            $this->run->exitIfInFork();
        }
    }

    /** The functions refer to the job, and that cycle would keep its payload in memory until PHP's collector runs. */
    public function forget(): void
    {
        $this->functions = [];
    }

    private function isSuspended(): bool
    {
        return $this->run->suspended;
    }
}
