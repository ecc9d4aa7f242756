<?php

declare(strict_types=1);

namespace Ackline\Laravel;

use Ackline\Internal\Environment;
use Ackline\Internal\Redis\OwnConnection;
use Ackline\Internal\Redis\Prefix;
use Dotenv\Dotenv;
use Exception;
use Illuminate\Foundation\Application;

/**
 * Finds out whether the worker reads the queues that this application writes to, and no other application's.
 * A process that fails here never says hello, so the worker gives it no job.
 *
 * @internal
 */
final class StartChecks
{
    public function __construct(private readonly Application $app, private readonly AcklineQueue $queue)
    {
    }

    /** @return list<string> Those of the worker that has started this process. */
    public static function queues(): array
    {
        $names = Environment::variable('ACKLINE_POOL_QUEUES');
        return $names === null ? [] : explode(',', $names);
    }

    public function problem(): ?string
    {
        return $this->otherPrefix() ?? $this->otherQueues();
    }

    private function otherPrefix(): ?string
    {
        $workers = (new Prefix())->name;
        // The worker's variable hides the one in .env from this process, but not from those that dispatch.
        $file = Dotenv::createArrayBacked($this->app->environmentPath(), $this->app->environmentFile())->safeLoad();
        $sources = [
            'the queue connection' => $this->queue->prefix->name,
            $this->app->environmentFile() => ($file[Prefix::VARIABLE] ?? '') ?: $workers,
        ];
        foreach ($sources as $source => $prefix) {
            // A variable from outside the file is left unexpanded here.
            if ($prefix !== $workers && !str_contains($prefix, '${')) {
                return "The worker has the prefix \"$workers\", and $source has \"$prefix\", so the worker would not "
                    . "get this application's jobs. It does not read .env. Give both the same ACKLINE_PREFIX.";
            }
        }
        return null;
    }

    private function otherQueues(): ?string
    {
        $queues = self::queues();
        try {
            array_map(fn (string $queue): array => $this->queue->claims->owners($queue), $queues);
        } catch (QueueClaimed $refusal) {
            return $refusal->getMessage();
        }
        return $queues === [] || $this->workerSeesTheClaim($queues[0]) ? null : sprintf(
            'The worker and the Redis connection "%s" use different servers or databases, so the worker would not get '
            . "this application's jobs. It does not read .env. Set its ACKLINE_REDIS to that connection's.",
            $this->queue->redis->name,
        );
    }

    private function workerSeesTheClaim(string $queue): bool
    {
        $claims = $this->queue->claims;
        $own = $claims->read($queue);
        try {
            return $claims->read($queue, OwnConnection::fromEnvironment()) === $own;
        } catch (Exception $error) {
            // The worker may reach its Redis in a way that PHP cannot, and the jobs do not need that.
            file_put_contents('php://stderr', "Cannot check the worker's Redis settings: {$error->getMessage()}\n");
            return true;
        }
    }
}
