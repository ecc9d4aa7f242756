<?php

declare(strict_types=1);

namespace Ackline\Testing;

use Ackline\Cancelled;
use Ackline\Internal\Answer;
use Ackline\Internal\Channel;
use Ackline\Internal\Json;
use Ackline\Worker;
use Closure;
use stdClass;
use Throwable;

/**
 * One run of a handler. What the job reports goes into its record, and its durable messages go to `ackline kit`.
 *
 * @internal
 *
 * @phpstan-import-type JobToAdd from FakeJob
 * @phpstan-type Request array{
 *     op: string, run: int, request?: int, name?: string, jobs?: list<JobToAdd>,
 *     of?: list<array{name: string, delay?: string, job?: JobToAdd}>,
 * }
 * @phpstan-type Ending array{
 *     op: 'done'|'fail'|'snooze'|'suspend', run: int, output?: mixed, output_base64?: string, output_error?: string,
 *     delay?: string, reason?: string, error?: object{class: string, message: string, trace?: string},
 *     permanent?: true, disable_key?: true,
 * }
 */
final class FakeRun implements Channel
{
    /** @var list<string> */
    private array $inbox = [];
    private bool $wasToldToStop = false;
    /** The handler could catch this, or it would pass for the job's own failure, so it is thrown after the run. */
    private ?Throwable $kitError = null;

    /** @param Closure(): KitProcess $kit It is called for each durable message. */
    public function __construct(
        private readonly FakeJob $job,
        private readonly int $number,
        private readonly Closure $kit,
    ) {
    }

    /** @return Ending The message that ends the run. The job keeps its follow-ups until it has succeeded. */
    public function execute(Worker $worker, string $line): array
    {
        $this->job->started = true;
        $this->job->awaitedSignal = null;
        $this->job->requests->startRun();
        $answer = (string) $worker->answer($line, $this);
        if ($this->kitError !== null) {
            throw $this->kitError;
        }
        $ending = self::decode($answer);
        /** @var list<JobToAdd> $followUps */
        $followUps = Json::decode(Json::encode($ending['follow_ups'] ?? []));
        $this->job->followUps = $followUps;
        unset($ending['follow_ups'], $ending['retire']);
        /** @var Ending $ending */
        if ($this->job->cancelReason !== null) {
            $isOnce = $this->job->runsAtMostOnce($worker->handlerFor($this->job->type));
            return $this->stopped($ending, $this->job->cancelReason, $isOnce);
        }
        if ($ending['op'] === 'fail' && !isset($ending['disable_key'])) {
            $this->job->checkpoint = null;
        }
        return $ending;
    }

    public function send(string $line): void
    {
        /** @var array<string, mixed> $message */
        $message = Json::decode($line);
        if ($message['op'] === 'progress') {
            $this->job->progress[] = $message['value'];
        } elseif ($message['op'] === 'log') {
            /** @var array{level: string, message: string} $message */
            $this->job->logs[] = ['level' => $message['level'], 'message' => $message['message']];
        } elseif ($message['op'] === 'checkpoint') {
            $this->job->checkpoint = $message['value'];
            $this->inbox[] = Json::encode(['op' => 'reply', 'run' => $this->number, 'request' => $message['request']]);
        } else {
            /** @var Request $message */
            $this->sendDurable($message, $line);
        }
    }

    public function receive(float $seconds): ?string
    {
        if ($this->job->cancelReason !== null && !$this->wasToldToStop) {
            $this->wasToldToStop = true;
            return Json::encode(['op' => 'cancel', 'run' => $this->number, 'reason' => $this->job->cancelReason]);
        }
        if ($this->inbox === []) {
            usleep(max(0, (int) ($seconds * 1e6)));
        }
        return array_shift($this->inbox);
    }

    /** @param Request $message */
    private function sendDurable(array $message, string $line): void
    {
        // The process does not know of a stop that the test has asked for, after which no operation may start.
        $isAllowed = $this->job->cancelReason === null || in_array($message['op'], ['save_step', 'on_cancel'], true);
        $reply = $isAllowed && $this->kitError === null ? $this->forward($message, $line) : null;
        if (isset($message['request'])) {
            $suspended = ['run' => $this->number, 'request' => $message['request'], 'status' => 'suspended'];
            $this->inbox[] = $reply ?? Json::encode(['op' => 'reply'] + $suspended);
        }
    }

    /** @param Request $message */
    private function forward(array $message, string $line): ?string
    {
        $this->job->requests->note($message);
        try {
            $kit = ($this->kit)();
            $kit->send($line);
            return isset($message['request']) ? $kit->reply() : null;
        } catch (Throwable $error) {
            $this->kitError = $error;
            return null;
        }
    }

    /**
     * A timeout fails the attempt. After any other stop, the job has used no attempt, as after a snooze.
     * A job that runs at most once is dead after either.
     *
     * @param Ending $ending
     * @return Ending
     */
    private function stopped(array $ending, string $reason, bool $isOnce): array
    {
        $this->job->cancelReason = $reason === 'cancelled' ? $reason : null;
        $isFinal = $isOnce && $reason !== 'cancelled' && $ending['op'] !== 'done';
        if ($ending['op'] === 'suspend' || ($isFinal && !isset($ending['error']))) {
            /** @var Ending $ending */
            $ending = self::decode(Answer::threw($this->number, new Cancelled($reason)));
        }
        if ($isFinal) {
            unset($ending['disable_key']);
            $ending['permanent'] = true;
            return $ending;
        }
        if (!isset($ending['error']) || $reason === 'timeout') {
            return $ending;
        }
        $error = "{$ending['error']->class}: {$ending['error']->message}";
        return ['op' => 'snooze', 'run' => $this->number, 'delay' => '0ms', 'reason' => $error];
    }

    /** @return array<array-key, mixed> With the objects inside it as stdClass, or an output's {} would become []. */
    private static function decode(string $line): array
    {
        /** @var stdClass $message */
        $message = Json::decode($line, false);
        return (array) $message;
    }
}
