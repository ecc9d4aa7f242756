<?php

declare(strict_types=1);

namespace Ackline\Internal\Redis;

use Predis\ClientInterface;
use Predis\Connection\StreamConnection;
use Psr\Http\Message\StreamInterface;

/**
 * Predis notices that Redis has closed an idle connection only when a reply fails to come. By then nobody can tell
 * whether the command has run, so it cannot be repeated. So the socket is looked at before a command is sent.
 *
 * @internal
 */
final class PredisSockets
{
    /** The connection to the only server, or to the one that a client with replication has used last. */
    public static function current(ClientInterface $redis): ?StreamConnection
    {
        /** @var object $connection */
        $connection = $redis->getConnection();
        $node = method_exists($connection, 'getCurrent') ? $connection->getCurrent() : $connection;
        return $node instanceof StreamConnection ? $node : null;
    }

    /** Predis then connects again for the next command. */
    public static function dropIfClosed(?object $node): void
    {
        if (!$node instanceof StreamConnection || !$node->isConnected()) {
            return;
        }
        /** @var resource|StreamInterface $socket Predis 3 wraps it. */
        $socket = $node->getResource();
        if ($socket instanceof StreamInterface ? $socket->eof() : @feof($socket)) {
            $node->disconnect();
        }
    }
}
