<?php

declare(strict_types=1);

namespace App\Jobs;

use App\Journal;
use Illuminate\Bus\Batchable;
use Illuminate\Bus\Queueable;
use Illuminate\Contracts\Queue\ShouldQueue;
use Illuminate\Queue\InteractsWithQueue;
use RuntimeException;
use Throwable;

/** Takes one step in each attempt, and repeats the last. */
final class Scripted implements ShouldQueue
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
            'crash' => posix_kill(getmypid(), SIGKILL),
            default => null,
        };
    }

    public function failed(Throwable $error): void
    {
        Journal::write('failed ' . class_basename($error));
    }
}
