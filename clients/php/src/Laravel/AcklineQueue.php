<?php

declare(strict_types=1);

namespace Ackline\Laravel;

use Ackline\Bytes;
use Ackline\Internal\Field;
use Ackline\Internal\Json;
use Ackline\Internal\Store;
use Ackline\Job;
use Ackline\NewJob;
use Closure;
use DateInterval;
use DateTimeInterface;
use Illuminate\Contracts\Queue\Queue as QueueContract;
use Illuminate\Queue\Queue;
use Illuminate\Redis\Connections\Connection;
use Illuminate\Redis\RedisManager;
use LogicException;
use Predis\ClientInterface;
use Redis;
use RedisCluster;
use RedisClusterException;
use RedisException;

/** The queue connection. Its parameters have no types where Laravel's contract has none. */
final class AcklineQueue extends Queue implements QueueContract
{
    /** For jobs whose tries are not known here. Laravel ends them, with a permanent failure. */
    private const UNLIMITED_ATTEMPTS = 2_147_483_647;

    /** Laravel's alarm should come first. The worker's timeout is for a job that the alarm cannot interrupt. */
    private const TIMEOUT_MARGIN = 5;
    private const NO_TIMEOUT = 365 * 86400;
    private const FAILURE_NOTE_TTL = 7 * 86400;

    /** @internal */
    public function __construct(
        private readonly RedisManager $redis,
        private readonly string $connection,
        private readonly string $default,
        private readonly string $prefix,
        bool $afterCommit,
    ) {
        $this->dispatchAfterCommit = $afterCommit;
    }

    /** Counts waiting and running jobs, but not delayed ones. */
    public function size($queue = null): int
    {
        return $this->withStore(fn (Store $store): int => $store->length($store->key($this->getQueue($queue))));
    }

    public function push($job, $data = '', $queue = null): mixed
    {
        return $this->later(null, $job, $data, $queue);
    }

    /** @param DateTimeInterface|DateInterval|int|null $delay */
    public function later($delay, $job, $data = '', $queue = null): mixed
    {
        $queue = $this->getQueue($queue);
        return $this->enqueueUsing(
            $job,
            // @mago-expect analysis:too-many-arguments Later versions of Laravel take the delay.
            $this->createPayload($job, $queue, $data, $delay),
            $queue,
            $delay,
            fn (string $payload): string => $this->pushRaw($payload, $queue, ['delay' => $delay]),
        );
    }

    public function bulk($jobs, $data = '', $queue = null): void
    {
        foreach ((array) $jobs as $job) {
            /** @var object|string $job */
            /** @var DateTimeInterface|DateInterval|int|null $delay */
            $delay = is_object($job) ? $job->delay ?? null : null;
            $this->later($delay, $job, $data, $queue);
        }
    }

    /**
     * Laravel's uuid is not used as the job's id, since `queue:retry` sends it again, and a duplicate would be dropped.
     *
     * @param array{delay?: DateTimeInterface|DateInterval|int|null} $options
     * @mago-expect analysis:incompatible-parameter-type Each driver has its own options.
     */
    public function pushRaw($payload, $queue = null, array $options = []): string
    {
        $body = Json::decode($payload);
        $name = $body['displayName'] ?? null;
        $tries = isset($body['retryUntil']) ? 0 : (int) ($body['maxTries'] ?? 0);
        $timeout = isset($body['timeout']) ? (int) $body['timeout'] : null;
        $job = new NewJob(
            type: is_string($name) && Field::isName($name) ? $name : 'laravel',
            payload: new Bytes($payload),
            delay: isset($options['delay']) ? $this->secondsUntil($options['delay']) : null,
            timeout: $timeout === null ? null : ($timeout > 0 ? $timeout + self::TIMEOUT_MARGIN : self::NO_TIMEOUT),
            // If the last try crashes, the extra attempt is where Laravel notices and calls failed().
            maxAttempts: $tries > 0 && $tries < self::UNLIMITED_ATTEMPTS ? $tries + 1 : self::UNLIMITED_ATTEMPTS,
        );
        $queue = $this->getQueue($queue);
        return $this->withStore(fn (Store $store): string => $store->add($store->key($queue), [$job->fields])[0]);
    }

    public function pop($queue = null): never
    {
        throw new LogicException('queue:work cannot take jobs from Ackline. ' . WorkCommand::USAGE);
    }

    public function getQueue(?string $queue): string
    {
        return Field::queue($queue ?: $this->default);
    }

    /**
     * Leaves word for the next attempt that Laravel has already failed this job.
     *
     * @internal
     */
    public function noteFailure(Job $job, string $reason): void
    {
        // This is called from a signal handler, which may have interrupted a command on the shared connection.
        $store = $this->storeOver($this->redis->resolve($this->connection));
        $store->set($this->noteKey($job, $job->attempt), $reason, self::FAILURE_NOTE_TTL);
    }

    /**
     * The note is removed, since `ackline dead retry` uses the same id and attempt numbers again.
     *
     * @internal
     */
    public function takeFailureNote(Job $job): ?string
    {
        $key = $this->noteKey($job, $job->attempt - 1);
        return $this->withStore(function (Store $store) use ($key): ?string {
            $reason = $store->get($key);
            if ($reason !== null) {
                $store->delete($key);
            }
            return $reason;
        });
    }

    private function noteKey(Job $job, int $attempt): string
    {
        return "$this->prefix-laravel:failed:$job->queue:$job->id:$attempt";
    }

    private function storeOver(Connection $connection): Store
    {
        /** @var Redis|RedisCluster|ClientInterface $client */
        $client = $connection->client();
        return Store::over($client, $this->prefix);
    }

    /**
     * @template T
     * @param Closure(Store): T $command
     * @return T
     */
    private function withStore(Closure $command): mixed
    {
        try {
            return $command($this->storeOver($this->redis->connection($this->connection)));
        } catch (RedisException | RedisClusterException $error) {
            // A phpredis client that has once failed to reconnect stays broken, and this process may live for long.
            $this->redis->purge($this->connection);
            throw $error;
        }
    }
}
