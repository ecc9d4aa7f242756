<?php

declare(strict_types=1);

namespace Ackline;

use Ackline\Internal\Answer;
use Ackline\Internal\Channel;
use Ackline\Internal\Field;
use Ackline\Internal\Handler;
use Ackline\Internal\HandlerOptions;
use Ackline\Internal\Json;
use Ackline\Internal\Run;
use Ackline\Internal\Socket;
use Ackline\Internal\Workflow\CleanUp;
use Closure;
use InvalidArgumentException;
use JsonException;
use LogicException;
use RuntimeException;
use Throwable;

/**
 * Runs jobs, one at a time, in a process that `ackline worker --pool` has started.
 *
 * @phpstan-import-type RunMessage from Channel
 */
final class Worker
{
    private const FATAL = E_ERROR | E_PARSE | E_CORE_ERROR | E_COMPILE_ERROR | E_USER_ERROR | E_RECOVERABLE_ERROR;
    /** As long as Laravel's queue:work sleeps by default. */
    private const IDLE_SECONDS = 3;

    /** @var array<string, Handler> */
    private array $handlers = [];
    private ?Handler $fallback = null;
    private ?Closure $whenIdle = null;

    /**
     * The options hold for every job of this type, whoever adds it, unless the job or the worker's table for the type
     * has its own. They are the worker's settings of the same names. Durations are in seconds.
     *
     * @param callable $handler It takes the payload and the Job, and returns the job's output.
     * @param float|null $timeout With INF, there is no limit.
     */
    public function handle(
        string $type,
        callable $handler,
        ?float $timeout = null,
        ?float $killAfter = null,
        ?int $maxAttempts = null,
        ?float $backoff = null,
        ?float $maxBackoff = null,
        ?float $expiresIn = null,
        ?float $maxSnooze = null,
        ?int $maxCrashes = null,
        ?float $resultTtl = null,
        ?bool $atMostOnce = null,
    ): self {
        if (isset($this->handlers[Field::name('type', $type)])) {
            throw new InvalidArgumentException("the type \"$type\" already has a handler");
        }
        $this->handlers[$type] = new Handler($handler(...), HandlerOptions::describe([
            'timeout' => $timeout,
            'killAfter' => $killAfter,
            'maxAttempts' => $maxAttempts,
            'backoff' => $backoff,
            'maxBackoff' => $maxBackoff,
            'expiresIn' => $expiresIn,
            'maxSnooze' => $maxSnooze,
            'maxCrashes' => $maxCrashes,
            'resultTtl' => $resultTtl,
            'atMostOnce' => $atMostOnce,
        ]));
        return $this;
    }

    /** Sets the handler for all types that have none of their own. */
    public function fallback(callable $handler): self
    {
        if ($this->fallback !== null) {
            throw new InvalidArgumentException('there is already a fallback handler');
        }
        $fallback = new Handler($handler(...));
        if ($fallback->takesOnlyBytes()) {
            throw new InvalidArgumentException(
                'a fallback cannot take only Bytes, since bytes that happen to be JSON reach it decoded; '
                . 'use handle() for each type, or take mixed',
            );
        }
        $this->fallback = $fallback;
        return $this;
    }

    /**
     * One for a framework's driver, which takes the jobs of every type.
     *
     * @internal
     * @param array<string, int|float|bool> $options As HandlerOptions takes them.
     * @param Closure(): void $whenIdle It is called every few seconds while no job comes.
     */
    public static function forFramework(Closure $handler, array $options, Closure $whenIdle): self
    {
        $worker = new self();
        $worker->fallback = new Handler($handler, HandlerOptions::describe($options));
        $worker->whenIdle = $whenIdle;
        return $worker;
    }

    /** Handles jobs until the worker closes the socket. */
    public function run(): void
    {
        if ($this->handlers === [] && $this->fallback === null) {
            throw new LogicException('there are no handlers; call handle() before run()');
        }
        $command = 'php ' . ($_SERVER['argv'][0] ?? 'worker.php');
        $socket = Socket::connect(getenv('ACKLINE_SOCKET') ?: throw new RuntimeException(
            "ACKLINE_SOCKET is not set. Start this program with: ackline worker --queue QUEUE --pool -- $command",
        ));
        register_shutdown_function(self::printFatalError(...));
        self::leaveStoppingToTheWorker();
        $socket->send(Json::encode($this->hello()));
        while (($line = $this->nextLine($socket)) !== null) {
            $answer = $this->answer($line, $socket);
            if ($answer !== null) {
                $socket->send($answer);
            }
        }
    }

    /**
     * Runs the job in a line from the worker, and returns the line that ends it. Other messages have no answer.
     *
     * @internal
     */
    public function answer(string $line, Channel $channel): ?string
    {
        try {
            /** @var array<string, mixed> $message */
            $message = Json::decode($line);
        } catch (JsonException $error) {
            // Some valid payloads are beyond PHP, such as very deep ones. They must not take the process down.
            $run = preg_match('/"run":\s*(\d+)/', $line, $match) === 1 ? (int) $match[1] : throw $error;
            return Answer::threw($run, new PermanentFailure("PHP cannot decode the payload: {$error->getMessage()}"));
        }
        if (($message['op'] ?? null) !== 'run') {
            return null;
        }
        /** @var RunMessage $message */
        $run = new Run($message['run'], $channel);
        $cleanUp = new CleanUp($run);
        $job = new Job($message, $line, $run, $cleanUp);
        $ending = $this->runHandler($job, $run);
        if (($message['cancelled'] ?? false) && !is_string($ending)) {
            $ending = self::runCleanUp($job, $run, $cleanUp, $run->suspended ? null : $ending);
        }
        $cleanUp->forget();
        return match (true) {
            is_string($ending) => $ending,
            // The handler may have caught Suspended, so what it threw afterwards does not count.
            $ending === null, $run->suspended => Answer::suspended($run->number, $job->retiresProcess()),
            default => Answer::threw($run->number, $ending, $job->retiresProcess()),
        };
    }

    /** @internal */
    public function handlerFor(?string $type): ?Handler
    {
        /** @var Handler|null $only */
        $only = $type === null && count($this->handlers) === 1 ? current($this->handlers) : null;
        return $this->handlers[$type ?? ''] ?? $this->fallback ?? $only;
    }

    /**
     * @internal
     * @return array<string, mixed>
     */
    public function hello(): array
    {
        // PHP turns a key such as "7" into an int.
        $names = static fn (array $handlers): array => array_map(strval(...), array_keys($handlers));
        $declaring = $this->handlers + (($this->fallback?->options ?? []) === [] ? [] : ['*' => $this->fallback]);
        return [
            'op' => 'hello',
            'protocol' => 1,
            'slots' => 1,
            ...($this->fallback === null ? ['types' => $names($this->handlers)] : []),
            'raw' => $names(array_filter($this->handlers, static fn (Handler $each) => $each->takesOnlyBytes())),
            'options' => (object) array_map(static fn (Handler $each) => (object) $each->options, $declaring),
        ];
    }

    private function nextLine(Socket $socket): ?string
    {
        while ($this->whenIdle !== null && !$socket->becomesReadable(self::IDLE_SECONDS)) {
            ($this->whenIdle)();
        }
        return $socket->next();
    }

    /** @return string|Throwable|null The line for a success, what was thrown, or null if Suspended was caught. */
    private function runHandler(Job $job, Run $run): string|Throwable|null
    {
        try {
            $handler = $this->handlerFor($job->type) ?? throw self::noHandler($job->type);
            $output = $handler($job);
            $run->exitIfInFork();
            return $run->suspended
                ? null
                : Answer::returned($run->number, $handler, $output, $run->followUps, $job->retiresProcess());
        } catch (Throwable $error) {
            $run->exitIfInFork($error);
            return $error;
        }
    }

    /** @return string|Throwable|null As for runHandler(). */
    private static function runCleanUp(Job $job, Run $run, CleanUp $cleanUp, ?Throwable $failure): string|Throwable|null
    {
        try {
            $cleanUp->run($failure);
            return $run->suspended ? null : Answer::cleanedUp($run->number, $job->retiresProcess());
        } catch (Throwable $error) {
            $run->exitIfInFork($error);
            return $error;
        }
    }

    private static function noHandler(?string $type): Snooze
    {
        return new Snooze(
            60,
            $type === null ? 'the job has no type, and there are several handlers' : "no handler for \"$type\"",
        );
    }

    /** systemd sends SIGTERM to every process of a service, and running jobs should still get the worker's grace. */
    private static function leaveStoppingToTheWorker(): void
    {
        /** @var callable|int|null $handler */
        $handler = function_exists('pcntl_signal') ? pcntl_signal_get_handler(SIGTERM) : null;
        if ($handler !== SIG_DFL) {
            return;
        }
        $process = getmypid();
        pcntl_async_signals(true);
        // Unlike SIG_IGN, a handler does not pass to the programs that a job starts. It does pass to a fork.
        pcntl_signal(SIGTERM, static function () use ($process): void {
            if (getmypid() !== $process) {
                pcntl_signal(SIGTERM, SIG_DFL);
                function_exists('posix_kill') ? posix_kill((int) getmypid(), SIGTERM) : exit(128 + SIGTERM);
            }
        });
    }

    /** The worker records a dead process's output as the job's error, but php.ini may send errors elsewhere. */
    private static function printFatalError(): void
    {
        // The error may be that memory ran out.
        ini_set('memory_limit', '-1');
        $error = error_get_last();
        if ($error !== null && ($error['type'] & self::FATAL) !== 0) {
            ['message' => $message, 'file' => $file, 'line' => $line] = $error;
            file_put_contents('php://stderr', "Fatal error: $message in $file:$line\n");
        }
    }
}
