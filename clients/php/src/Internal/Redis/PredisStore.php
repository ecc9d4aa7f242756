<?php

declare(strict_types=1);

namespace Ackline\Internal\Redis;

use Generator;
use Predis\ClientInterface;
use Predis\Command\RawCommand;
use Predis\Connection\StreamConnection;
use Predis\Response\ErrorInterface;
use Predis\Response\ServerException;
use Throwable;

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

    public function add(string $key, array $fields): string
    {
        /** @var string */
        return $this->execute($this->xadd($key, $fields));
    }

    public function hasPipelines(): bool
    {
        // A pipeline does not follow a cluster's redirections.
        return !$this->isCluster() && PredisSockets::current($this->redis) !== null;
    }

    /** Predis's own pipeline throws at the first error, and forgets the replies that it has read. */
    public function addAll(string $key, array $entries): Generator
    {
        // With replication, this is the primary, since the first job has just been added there.
        /** @var StreamConnection $node */
        $node = PredisSockets::current($this->redis);
        $commands = array_map(fn (array $fields): RawCommand => $this->xadd($key, $fields), $entries);
        try {
            array_map($node->writeRequest(...), $commands);
            foreach ($commands as $index => $command) {
                /** @var string|ErrorInterface $reply */
                $reply = $node->readResponse($command);
                yield $index => is_string($reply) ? $reply : new ServerException($reply->getMessage());
            }
        } catch (Throwable $error) {
            // The replies that are left must not be taken for those of later commands.
            $node->disconnect();
            throw $error;
        }
    }

    public function firstReply(string $key, int $milliseconds): ?string
    {
        $entry = $this->readOne($key, '0', 'BLOCK', (string) $milliseconds);
        return $entry === null ? null : array_column(array_chunk($entry[1], 2), 1, 0)['result'];
    }

    public function entryAfter(string $key, string $entryId): ?string
    {
        return $this->readOne($key, $entryId)[0] ?? null;
    }

    public function get(string $key): ?string
    {
        /** @var string|null */
        return $this->execute($this->command($key, 'GET', $key));
    }

    public function set(string $key, string $value, ?int $seconds = null): void
    {
        $this->execute($seconds === null
            ? $this->command($key, 'SET', $key, $value)
            : $this->command($key, 'SETEX', $key, (string) $seconds, $value));
    }

    public function setIfAbsent(string $key, string $value): void
    {
        $this->execute($this->command($key, 'SET', $key, $value, 'NX'));
    }

    public function delete(string $key): void
    {
        $this->execute($this->command($key, 'DEL', $key));
    }

    public function evaluate(string $script, array $keys): mixed
    {
        return $this->execute($this->command($keys[0], 'EVAL', $script, (string) count($keys), ...$keys));
    }

    public function ask(string $command, string ...$arguments): mixed
    {
        return $this->execute($this->command('', $command, ...$arguments));
    }

    /** @return array{string, list<string>}|null The id and the fields of the first entry after this one. */
    private function readOne(string $key, string $after, string ...$options): ?array
    {
        $read = $this->command($key, 'XREAD', ...['COUNT', '1', ...$options, 'STREAMS', $key, $after]);
        /** @var array<array-key, array>|null $streams */
        $streams = $this->execute($read);
        if (!$streams) {
            return null;
        }
        // RESP3 gives a map of the streams, and RESP2 a list of pairs.
        /** @var non-empty-list<array{string, list<string>}> $entries */
        $entries = $streams[$key] ?? $streams[0][1];
        return $entries[0];
    }

    /** @param array<string, string> $fields */
    private function xadd(string $key, array $fields): RawCommand
    {
        $arguments = [$key, '*'];
        foreach ($fields as $name => $value) {
            array_push($arguments, (string) $name, $value);
        }
        return $this->command($key, 'XADD', ...$arguments);
    }

    private function command(string $key, string $name, string ...$arguments): RawCommand
    {
        /** @var RawCommand $command */
        $command = RawCommand::create($name, ...$arguments);
        if ($this->isCluster()) {
            /** @var \Predis\Connection\Cluster\RedisCluster $cluster As Predis 2 names it. */
            $cluster = $this->redis->getConnection();
            $command->setSlot($slot = (int) $cluster->getClusterStrategy()->getSlotByKey($key));
            PredisSockets::dropIfClosed($cluster->getConnectionBySlot($slot));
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
        PredisSockets::dropIfClosed(PredisSockets::current($this->redis));
        $response = $this->redis->executeCommand($command);
        // A client with the option "exceptions" turned off returns its errors.
        return $response instanceof ErrorInterface ? throw new ServerException($response->getMessage()) : $response;
    }
}
