<?php

declare(strict_types=1);

namespace Ackline\Internal\Redis;

use Exception;
use LogicException;
use Predis\Client as Predis;
use Redis;
use RedisCluster;
use RuntimeException;
use SensitiveParameter;

/**
 * Finds the server or the cluster that the settings name, and connects with phpredis, or else with Predis.
 *
 * @internal
 *
 * @phpstan-import-type Login from Settings
 */
final class Connector
{
    private const CONNECT_SECONDS = 5.0;
    private const READ_SECONDS = 30.0;

    private readonly bool $hasPhpRedis;

    public function __construct(private readonly Settings $settings)
    {
        $this->hasPhpRedis = extension_loaded('redis');
        if (!$this->hasPhpRedis && !class_exists(Predis::class)) {
            throw new LogicException('Ackline needs the extension phpredis or the package predis/predis');
        }
    }

    public function connect(): Store
    {
        $url = $this->settings->url;
        if ($url->service !== null) {
            return $this->server($this->primary($url->service), $this->settings->login(), $url->database);
        }
        if (count($url->hosts) > 1) {
            return $this->cluster();
        }
        $server = $this->server($url->hosts[0], $this->settings->login(), $url->database);
        return self::isClusterNode($server) ? $this->cluster() : $server;
    }

    /** Unlike INFO, HELLO needs no permission. */
    private static function isClusterNode(Store $server): bool
    {
        try {
            $facts = $server->ask('HELLO');
            return is_array($facts) && in_array('cluster', $facts, true);
        } catch (Exception $error) {
            // Some proxies do not know the command.
            return Refusal::code($error) === 'ERR' ? false : throw $error;
        }
    }

    /** @return array{string, int} */
    private function primary(string $service): array
    {
        $problems = [];
        foreach ($this->settings->url->hosts as $host) {
            try {
                $sentinel = $this->server($host, $this->settings->sentinelLogin, 0, self::CONNECT_SECONDS);
                /** @var array{string, string}|array{}|false|null $address */
                $address = $sentinel->ask('SENTINEL', 'get-master-addr-by-name', $service);
                if (isset($address[0], $address[1])) {
                    return [$address[0], (int) $address[1]];
                }
                $problems[] = "$host[0]:$host[1] does not know it";
            } catch (Exception $error) {
                $problems[] = "$host[0]:$host[1]: {$error->getMessage()}";
            }
        }
        throw new RuntimeException("no Sentinel has named the primary \"$service\" (" . implode('; ', $problems) . ')');
    }

    /**
     * @param array{string, int} $address
     * @param Login $login
     */
    private function server(
        array $address,
        #[SensitiveParameter] array $login,
        int $database,
        float $readSeconds = self::READ_SECONDS,
    ): Store {
        [$host, $port] = $address;
        if (!$this->hasPhpRedis) {
            $place = $port === 0 ? ['scheme' => 'unix', 'path' => $host] : ['host' => $host, 'port' => $port];
            $selection = $database === 0 ? [] : ['database' => $database];
            $predis = new Predis($place + $selection + $this->predisParameters($login, $readSeconds));
            $predis->connect();
            return new PredisStore($predis);
        }
        $tls = $this->settings->tls;
        $redis = new Redis();
        $host = $tls === null ? $host : 'tls://' . self::bracketed($host);
        $context = $tls === null ? [] : ['stream' => $tls];
        $redis->connect($host, $port, self::CONNECT_SECONDS, null, 0, $readSeconds, $context)
            || throw new RuntimeException("cannot connect to Redis at $host:$port");
        if (($login !== [] && !$redis->auth(array_values($login))) || ($database !== 0 && !$redis->select($database))) {
            throw new RuntimeException("Redis at $host:$port has refused the login: {$redis->getLastError()}");
        }
        return new PhpRedisStore($redis);
    }

    private function cluster(): Store
    {
        $url = $this->settings->url;
        if ($url->database !== 0) {
            throw Url::unusable('a cluster has only the database 0');
        }
        $login = $this->settings->login();
        if (!$this->hasPhpRedis) {
            $parameters = $this->predisParameters($login, self::READ_SECONDS);
            $nodes = array_map(fn (array $host) => ['host' => $host[0], 'port' => $host[1]] + $parameters, $url->hosts);
            return new PredisStore(new Predis($nodes, ['cluster' => 'redis', 'parameters' => $parameters]));
        }
        return new PhpRedisStore(new RedisCluster(
            null,
            array_map(static fn (array $host): string => "$host[0]:$host[1]", $url->hosts),
            self::CONNECT_SECONDS,
            self::READ_SECONDS,
            false,
            $login === [] ? null : array_values($login),
            ...($this->settings->tls === null ? [] : [$this->settings->tls]),
        ));
    }

    /**
     * @param Login $login
     * @return array<string, mixed>
     */
    private function predisParameters(#[SensitiveParameter] array $login, float $readSeconds): array
    {
        $tls = $this->settings->tls === null ? [] : ['scheme' => 'tls', 'ssl' => $this->settings->tls];
        return $login + $tls + ['timeout' => self::CONNECT_SECONDS, 'read_write_timeout' => $readSeconds];
    }

    private static function bracketed(string $host): string
    {
        return str_contains($host, ':') ? "[$host]" : $host;
    }
}
