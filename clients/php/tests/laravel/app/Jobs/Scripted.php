<?php

declare(strict_types=1);

namespace App\Jobs;

use App\Journal;
use Illuminate\Bus\Batchable;
use Illuminate\Bus\Queueable;
use Illuminate\Contracts\Queue\ShouldQueue;
use Illuminate\Queue\InteractsWithQueue;
use Illuminate\Support\Facades\DB;
use Illuminate\Support\Facades\Redis;
use RuntimeException;
use Throwable;

/** Takes one step in each attempt, and repeats the last. */
class Scripted implements ShouldQueue
{
    use Batchable;
    use InteractsWithQueue;
    use Queueable;

    /** @param list<string> $steps */
    public function __construct(
        public array $steps,
        public ?int $tries = null,
        public int|array|null $backoff = null,
        public ?int $timeout = null,
        public ?int $retryUntil = null,
        public ?int $maxExceptions = null,
        public bool $failOnTimeout = false,
        public bool $shouldBeEncrypted = false,
        public mixed $priority = null,
    ) {
    }

    public function handle(): void
    {
        $step = $this->steps[$this->attempts() - 1] ?? end($this->steps);
        Journal::write("{$this->attempts()} $step");
        match ($step) {
            'throw' => throw new RuntimeException('out of paper'),
            'lose the database' => throw new RuntimeException('MySQL server has gone away'),
            'pid' => Journal::write((string) getmypid()),
            'sleep durably' => $this->job->ackline->workflow()->sleep('nap', 60),
            'release' => $this->release(),
            'release for an hour' => $this->release(now()->addHour()),
            'fail' => $this->fail(new RuntimeException('given up')),
            'hang' => sleep(60),
            'hang past the alarm' => pcntl_signal(SIGALRM, SIG_IGN) && sleep(60),
            'hang in a transaction' => $this->hangInATransaction(),
            'hang once' => count(Journal::read()) === 1 && sleep(60),
            'seconds left' => Journal::write((string) round($this->job->ackline->secondsLeft(), -1)),
            'save and release' => [$this->job->ackline->saveCheckpoint(['page' => 2]), $this->release()],
            'show and throw' => [$this->showCheckpoint(), throw new RuntimeException('out of paper')],
            'crash', 'crash in failed() too' => posix_kill(getmypid(), SIGKILL),
            'dispatch' => dispatch(new NoOp()),
            'use Redis' => Redis::incr('uses'),
            'fork and return' => $this->fork(),
            'fork and throw' => $this->fork() && throw new RuntimeException('in the child'),
            'fork and fail' => $this->fork() && $this->fail(),
            'wait for the gate' => $this->waitForTheGate(),
            'throw when stopped' => $this->throwWhenStopped(),
            default => null,
        };
    }

    public function failed(Throwable $error): void
    {
        $isInTransaction = array_filter(DB::getConnections(), fn ($each) => $each->transactionLevel() > 0) !== [];
        Journal::write('failed ' . class_basename($error) . ($isInTransaction ? ' in a transaction' : ''));
        if (end($this->steps) === 'crash in failed() too') {
            posix_kill(getmypid(), SIGKILL);
        }
    }

    /** Whether this is the child. The parent returns once that has ended. */
    private function fork(): bool
    {
        $child = pcntl_fork();
        if ($child !== 0) {
            pcntl_waitpid($child, $status);
            Journal::write('the child exited with ' . pcntl_wexitstatus($status));
        }
        return $child === 0;
    }

    private function hangInATransaction(): void
    {
        foreach (['sqlite', 'orders'] as $connection) {
            DB::connection($connection)->beginTransaction();
        }
        DB::table('job_batches')->insert(['id' => 'uncommitted']);
        sleep(60);
    }

    private function showCheckpoint(): void
    {
        Journal::write(json_encode($this->job->ackline->checkpoint()));
    }

    private function throwWhenStopped(): void
    {
        while ($this->job->ackline->cancelReason() === null) {
            usleep(10_000);
        }
        throw new RuntimeException('out of paper');
    }

    private function waitForTheGate(): void
    {
        while (!file_exists(storage_path('gate'))) {
            $this->job->ackline->sleep(0.01);
        }
    }
}
