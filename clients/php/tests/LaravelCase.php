<?php

declare(strict_types=1);

namespace Ackline\Tests;

use Ackline\Admin;
use Ackline\Client;
use Ackline\Outcome;
use App\Journal;
use Illuminate\Contracts\Console\Kernel;
use Illuminate\Queue\TimeoutExceededException;
use Illuminate\Support\Facades\DB;
use PHPUnit\Framework\TestCase;

/** This process dispatches, and `artisan ackline:work` runs the jobs under the real worker. */
abstract class LaravelCase extends TestCase
{
    protected const ARTISAN = ['php', __DIR__ . '/laravel/artisan'];

    protected Rig $rig;
    /** @var array<string, string> */
    protected array $environment;

    protected function setUp(): void
    {
        $this->rig = new Rig();
        $this->environment = ['APP_STORAGE' => $this->rig->folder, 'REDIS_PORT' => "{$this->rig->port}"];
        $this->environment += $this->variables();
        foreach ($this->environment as $name => $value) {
            putenv("$name=$value");
        }
        touch("{$this->rig->folder}/database.sqlite");
        touch("{$this->rig->folder}/.env");
        $reporting = error_reporting();
        (require __DIR__ . '/laravel/bootstrap/app.php')->make(Kernel::class)->bootstrap();
        restore_error_handler();
        restore_exception_handler();
        // Laravel 8 is older than some of PHP's deprecations.
        error_reporting($reporting & ~E_DEPRECATED);
        DB::statement('CREATE TABLE failed_jobs
            (id INTEGER PRIMARY KEY, uuid TEXT UNIQUE, connection, queue, payload, exception, failed_at)');
        DB::statement('CREATE TABLE job_batches (id, name, total_jobs INTEGER, pending_jobs INTEGER,
            failed_jobs INTEGER, failed_job_ids, options, cancelled_at, created_at INTEGER, finished_at)');
    }

    /** @return array<string, string> More of them, for this process and for the workers. */
    protected function variables(): array
    {
        return [];
    }

    protected function tearDown(): void
    {
        array_map(putenv(...), array_keys($this->variables()));
        $this->rig->stop();
    }

    protected function work(array $options = [], array $environment = []): void
    {
        $this->rig->startWorker([...self::ARTISAN, 'ackline:work', ...$options], $environment + $this->environment);
    }

    /** @return array{int, string} The exit code, and the output on one line. */
    protected function artisan(array $arguments, array $environment = []): array
    {
        [$status, $output] = $this->rig->run([...self::ARTISAN, ...$arguments], $environment + $this->environment);
        return [$status, preg_replace('/\s+/', ' ', $output)];
    }

    protected function outcomeOf(string $id): Outcome
    {
        $redis = $this->rig->redis();
        // Unlike wait(), this shows what the worker has printed if the job never ends.
        $this->rig->until("the job $id has ended", fn () => $redis->exists("ackline:{default}:result:$id"));
        return (new Client($redis))->wait('default', $id, 0);
    }

    protected function admin(): Admin
    {
        return Admin::fromRedis("redis://127.0.0.1:{$this->rig->port}");
    }

    protected function untilJournalHas(string $line): void
    {
        $this->rig->until("the journal has \"$line\"", fn () => in_array($line, Journal::read(), true));
    }

    protected static function timedOut(): string
    {
        require_once 'Illuminate/autoload.php';
        return class_exists(TimeoutExceededException::class)
            ? 'failed TimeoutExceededException'
            : 'failed MaxAttemptsExceededException';
    }

    /** @return list<array<string, string>> */
    protected function entries(string $key = 'ackline:{default}'): array
    {
        return array_values($this->rig->redis()->xRange($key, '-', '+'));
    }
}
