<?php

declare(strict_types=1);

namespace Ackline\Laravel;

use Ackline\Internal\Json;
use Ackline\Internal\Redis\Connection;
use Ackline\Internal\Redis\Prefix;
use Ackline\Internal\Redis\Refusal;
use Ackline\Internal\Redis\Store;
use Exception;

/**
 * Keeps applications that share a Redis out of each other's queues. Laravel's own driver does that with REDIS_PREFIX,
 * which Ackline's keys do not have. So each queue has a list of the applications that may use it, which the first one
 * starts, and each job names the application that it is from.
 *
 * @internal
 */
final class Claims
{
    /** The field of a job that names its application. */
    public const FIELD = 'laravel_app';

    private const TRUSTED_NANOSECONDS = 1_000_000_000;

    /** @var array<string, array{owners: list<string>, until: int|float}> The lists that had this application. */
    private array $known = [];

    public function __construct(
        private readonly Connection $redis,
        private readonly Prefix $prefix,
        public readonly string $identity,
    ) {
    }

    /** @throws QueueClaimed */
    public function checkDispatch(string $queue): void
    {
        try {
            $this->owners($queue);
        } catch (Exception $error) {
            if (Refusal::code($error) !== 'NOPERM') {
                throw $error;
            }
            // A producer may have only XADD. Its jobs still name it, so no other application runs them.
            $this->remember($queue, [$this->identity]);
        }
    }

    /**
     * The applications that may use the queue, which this one claims if there are none.
     *
     * @param string|null $wanted If a remembered list lacks this one, Redis is asked again.
     * @return list<string>
     * @throws QueueClaimed unless this one is among them.
     */
    public function owners(string $queue, ?string $wanted = null): array
    {
        $known = $this->known[$queue] ?? ['owners' => [], 'until' => 0];
        if (hrtime(true) < $known['until'] && in_array($wanted ?? $this->identity, $known['owners'], true)) {
            return $known['owners'];
        }
        unset($this->known[$queue]);
        $owners = $this->read($queue) ?: $this->claim($queue);
        return in_array($this->identity, $owners, true)
            ? $this->remember($queue, $owners)
            : throw new QueueClaimed($queue, $this->prefix->name, $owners, $this->identity);
    }

    /** @return list<string> */
    public function read(string $queue, ?Connection $through = null): array
    {
        $json = ($through ?? $this->redis)->run(fn (Store $store): ?string => $store->get($this->key($queue)));
        /** @var list<string> */
        return Json::decode($json ?? '[]');
    }

    /** @param list<string> $owners */
    public function write(string $queue, array $owners): void
    {
        unset($this->known[$queue]);
        $this->redis->run(fn (Store $store) => $store->set($this->key($queue), Json::encode($owners)));
    }

    /** @return list<string> */
    private function claim(string $queue): array
    {
        $own = [$this->identity];
        try {
            $this->redis->run(fn (Store $store) => $store->setIfAbsent($this->key($queue), Json::encode($own)));
        } catch (Exception $error) {
            // A full Redis has to drain, and the claim is made once there is room.
            if (Refusal::code($error) !== 'OOM') {
                throw $error;
            }
        }
        return $this->read($queue) ?: $own;
    }

    /**
     * @param list<string> $owners
     * @return list<string>
     */
    private function remember(string $queue, array $owners): array
    {
        $this->known[$queue] = ['owners' => $owners, 'until' => hrtime(true) + self::TRUSTED_NANOSECONDS];
        return $owners;
    }

    /** Among the queue's own keys, it is in their slot and their ACL pattern, and is deleted with them. */
    private function key(string $queue): string
    {
        return $this->prefix->key($queue) . ':laravel:owners';
    }
}
