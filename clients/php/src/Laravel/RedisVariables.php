<?php

declare(strict_types=1);

namespace Ackline\Laravel;

use Ackline\Internal\Api\PrivateServer;
use Illuminate\Contracts\Config\Repository;
use Illuminate\Support\ConfigurationUrlParser;
use RuntimeException;

/**
 * Describes one of the application's Redis connections in the variables that the ackline binary reads.
 *
 * @internal
 *
 * @phpstan-type Node array{
 *     driver?: string, scheme?: string, host?: string, port?: int|string, path?: string, database?: int|string,
 *     username?: ?string, password?: string|array{string, string}|null, ssl?: array<string, mixed>,
 *     context?: array{ssl?: array<string, mixed>, stream?: array<string, mixed>},
 * }
 */
final class RedisVariables
{
    private const TLS_VARIABLES = [
        'cafile' => 'ACKLINE_REDIS_CA_FILE',
        'local_cert' => 'ACKLINE_REDIS_CERT_FILE',
        'local_pk' => 'ACKLINE_REDIS_KEY_FILE',
        'peer_name' => 'ACKLINE_REDIS_TLS_SERVER_NAME',
    ];

    /** @return array<string, string> */
    public static function of(Repository $settings, string $connection): array
    {
        $node = self::node($settings, $connection);
        if ($node !== null) {
            return self::describe($node);
        }
        $variables = PrivateServer::redisVariables();
        // Without that variable, the binary would act on whatever Redis is on this machine.
        return ($variables['ACKLINE_REDIS'] ?? '') !== '' ? $variables : throw new RuntimeException(
            "Ackline cannot tell the address of the Redis connection \"$connection\". Set ACKLINE_REDIS to it.",
        );
    }

    /** @return Node|null It is null for Sentinel, and for a client that a package has added. */
    private static function node(Repository $settings, string $connection): ?array
    {
        if (!in_array($settings->get('database.redis.client') ?? 'phpredis', ['phpredis', 'predis'], true)) {
            return null;
        }
        $isCluster = !$settings->has("database.redis.$connection");
        // The binary finds a cluster's other nodes by itself.
        /** @var array<string, mixed>|string|null $own */
        $own = $settings->get($isCluster ? "database.redis.clusters.$connection.0" : "database.redis.$connection");
        $node = (new ConfigurationUrlParser())->parseConfiguration($own ?? []);
        /** @var array<string, mixed> $options */
        $options = array_merge(...array_filter([
            $settings->get('database.redis.options'),
            $isCluster ? $settings->get('database.redis.clusters.options') : null,
            $isCluster ? $settings->get("database.redis.clusters.$connection.options") : $node['options'] ?? null,
        ], is_array(...)));
        /** @var array<string, mixed> $parameters Predis takes its defaults from these. */
        $parameters = $options['parameters'] ?? [];
        $node = array_filter($node, static fn (mixed $value) => $value !== null) + $options + $parameters;
        /** @var Node|null */
        return isset($options['replication']) || !(isset($node['host']) || isset($node['path'])) ? null : $node;
    }

    /**
     * @param Node $node
     * @return array<string, string>
     */
    private static function describe(array $node): array
    {
        $password = $node['password'] ?? '';
        [$user, $password] = is_array($password) ? $password : [$node['username'] ?? '', $password];
        $user = $password === '' ? '' : rawurlencode($user);
        $variables = $password === '' ? [] : ['ACKLINE_REDIS_PASSWORD' => (string) $password];
        $database = (int) ($node['database'] ?? 0);

        $parts = explode('://', $node['host'] ?? '', 2);
        $scheme = isset($parts[1]) ? $parts[0] : $node['driver'] ?? $node['scheme'] ?? 'tcp';
        $host = $scheme === 'unix' ? $node['path'] ?? $parts[1] ?? $parts[0] : $parts[1] ?? $parts[0];
        if ($scheme === 'unix' || str_starts_with($host, '/')) {
            return ['ACKLINE_REDIS' => "unix://$host?db=$database" . ($user === '' ? '' : "&user=$user")] + $variables;
        }
        $host = str_contains($host, ':') && !str_starts_with($host, '[') ? "[$host]" : $host;
        $address = ($user === '' ? '' : "$user@") . "$host:" . ($node['port'] ?? 6379) . "/$database";
        return in_array($scheme, ['tls', 'ssl', 'rediss'], true)
            ? ['ACKLINE_REDIS' => "rediss://$address"] + $variables + self::tls($node)
            : ['ACKLINE_REDIS' => "redis://$address"] + $variables;
    }

    /**
     * @param Node $node
     * @return array<string, string>
     */
    private static function tls(array $node): array
    {
        $options = $node['ssl'] ?? $node['context']['stream'] ?? $node['context']['ssl'] ?? $node['context'] ?? [];
        $variables = ($options['verify_peer'] ?? true) === false ? ['ACKLINE_REDIS_INSECURE' => 'true'] : [];
        foreach (self::TLS_VARIABLES as $option => $variable) {
            if (isset($options[$option])) {
                $variables[$variable] = (string) $options[$option];
            }
        }
        return $variables;
    }
}
