<?php

declare(strict_types=1);

namespace Ackline\Internal;

use Predis\ClientInterface;
use Predis\Command\RawCommand;
use Predis\Pipeline\Pipeline;
use Predis\Response\ErrorInterface;
use Predis\Response\ServerException;

/**
 * It sends raw commands, which get no key prefix, and which also work in Predis 1, where streams are unknown.
 *
 * @internal
 */
final class PredisStore extends Store
{
    public function __construct(private readonly ClientInterface $redis)
    {
    }

    public function add(string $key, array $entries): array
    {
        $commands = [];
        foreach ($entries as $fields) {
            $arguments = [$key, '*'];
            foreach ($fields as $name => $value) {
                array_push($arguments, (string) $name, $value);
            }
            $commands[] = $this->command($key, 'XADD', ...$arguments);
        }
        // A pipeline does not follow a cluster's redirections.
        if (count($commands) === 1 || $this->isCluster()) {
            /** @var list<string> */
            return array_map($this->execute(...), $commands);
        }
        // @mago-expect analysis:non-documented-method Predis's client has it, but its interface does not say so.
        /** @var Pipeline $pipeline */
        $pipeline = $this->redis->pipeline();
        foreach ($commands as $command) {
            $pipeline->executeCommand($command);
        }
        /** @var list<string> */
        return array_map(self::check(...), $pipeline->execute());
    }

    public function firstReply(string $key, int $milliseconds): ?string
    {
        $read = $this->command($key, 'XREAD', 'COUNT', '1', 'BLOCK', (string) $milliseconds, 'STREAMS', $key, '0');
        /** @var array<array-key, array>|null $streams */
        $streams = $this->execute($read);
        if (!$streams) {
            return null;
        }
        // RESP3 gives a map of the streams, and RESP2 a list of pairs.
        /** @var non-empty-list<array{string, list<string>}> $entries */
        $entries = $streams[$key] ?? $streams[0][1];
        [[, $fields]] = $entries;
        return array_column(array_chunk($fields, 2), 1, 0)['result'];
    }

    public function length(string $key): int
    {
        /** @var int */
        return $this->execute($this->command($key, 'XLEN', $key));
    }

    public function get(string $key): ?string
    {
        /** @var string|null */
        return $this->execute($this->command($key, 'GET', $key));
    }

    public function set(string $key, string $value, int $seconds): void
    {
        $this->execute($this->command($key, 'SETEX', $key, (string) $seconds, $value));
    }

    public function delete(string $key): void
    {
        $this->execute($this->command($key, 'DEL', $key));
    }

    private function command(string $key, string $name, string ...$arguments): RawCommand
    {
        /** @var RawCommand $command */
        $command = RawCommand::create($name, ...$arguments);
        if ($this->isCluster()) {
            /** @var \Predis\Connection\Aggregate\RedisCluster $cluster As Predis 1 names it. */
            $cluster = $this->redis->getConnection();
            $command->setSlot($cluster->getClusterStrategy()->getSlotByKey($key));
        }
        return $command;
    }

    /** The interface of cluster connections has a different name in each major version. */
    private function isCluster(): bool
    {
        return method_exists($this->redis->getConnection(), 'getClusterStrategy');
    }

    private function execute(RawCommand $command): mixed
    {
        return self::check($this->redis->executeCommand($command));
    }

    /** A client with the option "exceptions" turned off returns its errors. */
    private static function check(mixed $response): mixed
    {
        return $response instanceof ErrorInterface ? throw new ServerException($response->getMessage()) : $response;
    }
}
