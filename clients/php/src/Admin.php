<?php

declare(strict_types=1);

namespace Ackline;

use Ackline\Admin\Counts;
use Ackline\Admin\JobInfo;
use Ackline\Admin\JobSummary;
use Ackline\Admin\KeyInfo;
use Ackline\Admin\QueueInfo;
use Ackline\Admin\ScheduleInfo;
use Ackline\Internal\Api\Api;
use Ackline\Internal\Api\PrivateServer;
use Ackline\Internal\Api\RemoteServer;
use Ackline\Internal\Api\Server;
use Ackline\Internal\Field;
use Ackline\Internal\Redis\Prefix;
use DateTimeInterface;
use Generator;
use InvalidArgumentException;
use SensitiveParameter;

/**
 * Looks at jobs, queues, keys and schedules, and acts on them. It is a client of the HTTP API.
 * Each method throws AdminError if its request is refused or gets no answer.
 */
final class Admin
{
    private readonly Api $api;

    /** @internal */
    public function __construct(Server $server)
    {
        $this->api = new Api($server);
    }

    /** One for the Redis that the worker's variables name. It starts the ackline binary at its first use. */
    public static function fromEnvironment(?string $prefix = null): self
    {
        return new self(new PrivateServer(PrivateServer::redisVariables(), new Prefix($prefix)));
    }

    /** The same for the Redis at this URL. The variables for passwords, TLS and Sentinel do not apply. */
    public static function fromRedis(#[SensitiveParameter] string $url, ?string $prefix = null): self
    {
        // The binary would take an empty variable to mean the default server.
        $url = trim($url) ?: throw new InvalidArgumentException("Redis's URL must not be empty");
        return new self(new PrivateServer(['ACKLINE_REDIS' => $url], new Prefix($prefix)));
    }

    /** One that calls `ackline serve` at this URL, and needs neither Redis nor the binary. */
    public static function fromUrl(#[SensitiveParameter] string $url, #[SensitiveParameter] string $token): self
    {
        return new self(new RemoteServer($url, $token));
    }

    /** Stops the binary, as the end of this object does. A later call starts it again. */
    public function close(): void
    {
        $this->api->server->close();
    }

    /** A job in any state, or null if there is none with that id. */
    public function job(string $queue, string $id): ?JobInfo
    {
        try {
            return new JobInfo($this->api->json('GET', [Field::queue($queue), 'jobs', $id]));
        } catch (AdminError $error) {
            return $error->status === 404 ? null : throw $error;
        }
    }

    /**
     * The jobs that match every filter.
     *
     * @param string $state A state, "finished" for all that have ended, or "all".
     * @param string|null $search A text in the payload, the id, the tags or an error, in any letter case.
     * @param DateTimeInterface|null $since Only jobs that were added, failed or ended since then.
     * @param DateTimeInterface|null $until Only jobs that were added by then.
     * @return Generator<int, JobSummary> It fetches a page at a time.
     */
    public function jobs(
        string $queue,
        string $state = 'all',
        ?string $type = null,
        ?string $key = null,
        ?string $search = null,
        ?string $tag = null,
        ?DateTimeInterface $since = null,
        ?DateTimeInterface $until = null,
    ): Generator {
        $query = [
            'state' => $state,
            'type' => $type,
            'key' => $key,
            'search' => $search,
            'tag' => $tag,
            'since' => $since?->format(DateTimeInterface::RFC3339_EXTENDED),
            'until' => $until?->format(DateTimeInterface::RFC3339_EXTENDED),
        ];
        foreach ($this->api->items([$queue, 'jobs'], $query) as $item) {
            yield new JobSummary($item);
        }
    }

    /** @return string "cancelled", or "stopping" if a worker has yet to end the job, which can then still succeed. */
    public function cancel(string $queue, string $id): string
    {
        return (string) $this->api->request('POST', [$queue, 'jobs', $id, 'cancel'])['result'];
    }

    /** Runs a dead job again with fresh attempts, or a scheduled or retrying one now. */
    public function retry(string $queue, string $id): void
    {
        $this->api->request('POST', [$queue, 'jobs', $id, 'retry']);
    }

    /** @return int How many of the dead jobs that match were retried. */
    public function retryDead(string $queue, ?string $type = null, ?string $key = null): int
    {
        $selection = ['all' => true, 'type' => $type, 'key' => $key];
        return (int) $this->api->request('POST', [$queue, 'dead', 'retry'], body: $selection)['count'];
    }

    /** Deletes a job that is not running, with its outcome. */
    public function delete(string $queue, string $id): void
    {
        $this->api->request('DELETE', [$queue, 'jobs', $id]);
    }

    /** @param int $priority From -100 to 100. It is declared as mixed for the same reason as NewJob's. */
    public function setPriority(string $queue, string $id, mixed $priority): void
    {
        $this->api->request('PUT', [$queue, 'jobs', $id, 'priority'], body: ['priority' => Field::priority($priority)]);
    }

    /** @return list<QueueInfo> Those that a worker or `ackline serve` has seen. */
    public function queues(): array
    {
        /** @var list<array<string, mixed>> $items */
        $items = $this->api->request('GET', [])['items'];
        return array_map(static fn (array $item) => new QueueInfo($item), $items);
    }

    public function queue(string $queue): QueueInfo
    {
        return new QueueInfo($this->api->request('GET', [$queue]));
    }

    public function counts(string $queue): Counts
    {
        return $this->queue($queue)->counts;
    }

    /** Starts no more jobs of a queue, or of one of its keys. */
    public function pause(string $queue, ?string $key = null): void
    {
        $this->api->request('POST', self::pathOf($queue, $key, 'pause'));
    }

    /** Ends a pause, and whatever else holds the jobs of a queue or a key. */
    public function resume(string $queue, ?string $key = null): void
    {
        $this->api->request('POST', self::pathOf($queue, $key, 'resume'));
    }

    /** Starts no more jobs of one type. The queue's other jobs go on. */
    public function pauseType(string $queue, string $type): void
    {
        $this->api->request('POST', [$queue, 'types', $type, 'pause']);
    }

    /** Ends the pause of a type, and puts its jobs at the end of the queue. */
    public function resumeType(string $queue, string $type): void
    {
        $this->api->request('POST', [$queue, 'types', $type, 'resume']);
    }

    /** @return int How many unfinished jobs of the queue or the key were cancelled. Running ones are left. */
    public function clear(string $queue, ?string $key = null): int
    {
        $cleared = $this->api->request('POST', self::pathOf($queue, $key, 'clear'), ['confirm' => $key ?? $queue]);
        return (int) $cleared['cancelled'];
    }

    /** @param array<string, mixed> $limits Such as ['limit' => 5, 'rate' => '10/s']. Null removes a limit. */
    public function setLimits(string $queue, array $limits, ?string $key = null): void
    {
        $this->api->request('PATCH', self::pathOf($queue, $key, 'limits'), body: $limits);
    }

    /** Goes back to the limits of the config file. */
    public function resetLimits(string $queue, ?string $key = null): void
    {
        $this->api->request('DELETE', self::pathOf($queue, $key, 'limits'));
    }

    public function key(string $queue, string $key): KeyInfo
    {
        return new KeyInfo($this->api->request('GET', [$queue, 'keys', $key]));
    }

    /** @return Generator<int, KeyInfo> The busiest keys, and those that are paused, disabled or overridden. */
    public function keys(string $queue): Generator
    {
        foreach ($this->api->items([$queue, 'keys']) as $item) {
            yield new KeyInfo($item);
        }
    }

    /** @return Generator<int, ScheduleInfo> */
    public function schedules(string $queue): Generator
    {
        foreach ($this->api->items([$queue, 'schedules']) as $item) {
            yield new ScheduleInfo($item);
        }
    }

    /** Creates or replaces a schedule. It has either $cron, or $every in seconds. */
    public function setSchedule(
        string $queue,
        string $name,
        NewJob $job,
        ?string $cron = null,
        ?float $every = null,
        ?string $timezone = null,
        bool $noOverlap = false,
    ): ScheduleInfo {
        return new ScheduleInfo($this->api->request('PUT', [$queue, 'schedules', $name], body: [
            'cron' => $cron,
            'every' => $every === null ? null : Field::limit('every', $every),
            'timezone' => $timezone,
            'no_overlap' => $noOverlap,
            'job' => array_diff_key($job->fields, $job->meta, ['payload' => true])
                + ['payload_base64' => base64_encode($job->fields['payload']), 'meta' => (object) $job->meta],
        ]));
    }

    /** The jobs that it has added stay. */
    public function removeSchedule(string $queue, string $name): void
    {
        $this->api->request('DELETE', [$queue, 'schedules', $name]);
    }

    public function pauseSchedule(string $queue, string $name): void
    {
        $this->api->request('POST', [$queue, 'schedules', $name, 'pause']);
    }

    /** It does not make up for the runs that it has missed. */
    public function resumeSchedule(string $queue, string $name): void
    {
        $this->api->request('POST', [$queue, 'schedules', $name, 'resume']);
    }

    /** @return list<string> */
    private static function pathOf(string $queue, ?string $key, string $action): array
    {
        return $key === null ? [$queue, $action] : [$queue, 'keys', $key, $action];
    }
}
