<?php

declare(strict_types=1);

namespace Ackline\Internal\Redis;

use InvalidArgumentException;
use SensitiveParameter;

/**
 * A Redis URL in any of the worker's forms. phpredis reads no URLs, and Predis knows neither several hosts nor most
 * of the parameters. No error quotes a URL or a value, which may hold a password.
 *
 * @internal
 */
final class Url
{
    private const FORMS = 'Write it as redis://[[USER]:PASSWORD@]HOST[:PORT][/DATABASE], with the password '
        . 'percent-encoded; as redis+sentinel://HOST,HOST/NAME; or as unix:///PATH';
    private const PARTS = '~^([^:/]+)://(?:([^/?#]*)@)?([^/?#]*)([^?#]*)(?:\?([^#]*))?(?:#(.*))?$~sD';
    private const PLAIN = ['redis', 'valkey', 'tcp'];
    private const TLS = ['rediss', 'valkeys', 'tls', 'ssl'];
    private const SOCKET = ['unix', 'socket'];

    /** @var non-empty-list<array{string, int}> Servers or Sentinels. A socket has its path, and the port 0. */
    public readonly array $hosts;
    /** The name by which the Sentinels know the primary. */
    public readonly ?string $service;
    public readonly int $database;
    public readonly bool $usesTls;
    public readonly ?string $user;
    public readonly ?string $password;
    public readonly UrlParameters $parameters;

    public function __construct(#[SensitiveParameter] string $url)
    {
        if (preg_match(self::PARTS, $url, $parts) !== 1) {
            throw self::unusable('it has no scheme');
        }
        /** @var list<string> $parts */
        [, $scheme, $login, $hosts, $path, $query, $fragment] = array_pad($parts, 7, '');
        $words = explode('+', strtr(strtolower($scheme), '-', '+'));
        if (array_diff($words, self::PLAIN, self::TLS, self::SOCKET, ['sentinel']) !== []) {
            throw self::unusable('its scheme is unknown');
        }
        $isSocket = array_intersect($words, self::SOCKET) !== [];
        // A raw / in a password would make the start of that password the host, and print it.
        if (!$isSocket && str_contains($path . $query . $fragment, '@')) {
            throw self::unusable('the password holds a /, ? or #, or the query an @');
        }
        $this->parameters = $parameters = new UrlParameters($query, $fragment);
        $this->usesTls = !$isSocket && (array_intersect($words, self::TLS) !== [] || $parameters->flag('tls'));
        [$user, $password] = array_pad(array_map(rawurldecode(...), explode(':', $login, 2)), 2, '');
        $this->user = $user === '' ? $parameters->text('user') : $user;
        $this->password = $password === '' ? $parameters->text('password') : $password;

        $hasSentinels = in_array('sentinel', $words, true);
        $segments = $isSocket ? [] : explode('/', trim($path, '/'));
        $this->service = $hasSentinels ? (string) array_shift($segments) : null;
        if ($this->service === '') {
            throw self::unusable("the primary's name is missing");
        }
        $this->database = self::database(implode('/', $segments), $parameters->text('database'));
        $this->hosts = $isSocket ? [[rawurldecode($path), 0]] : self::hosts($hosts, $hasSentinels ? 26379 : 6379);
    }

    public static function unusable(string $why): InvalidArgumentException
    {
        return new InvalidArgumentException("the Redis URL cannot be used ($why). " . self::FORMS);
    }

    private static function database(string $inPath, ?string $inQuery): int
    {
        $number = $inPath === '' ? $inQuery ?? '0' : $inPath;
        return match (true) {
            preg_match('/^\d{1,9}$/D', $number) !== 1 => throw self::unusable('its database is not a number'),
            $inQuery !== null && $inQuery !== $number
                => throw self::unusable('its path and its query name different databases; keep one'),
            default => (int) $number,
        };
    }

    /** @return non-empty-list<array{string, int}> */
    private static function hosts(#[SensitiveParameter] string $list, int $defaultPort): array
    {
        $hosts = [];
        foreach (explode(',', $list) as $host) {
            $match = [];
            if (preg_match('/^(?|\[([^\]]+)\]|([^:\s]+))(?::(\d{1,5}))?$/D', $host, $match) !== 1) {
                throw self::unusable('a host or a port is not valid');
            }
            $hosts[] = [$match[1], (int) ($match[2] ?? $defaultPort)];
        }
        return $hosts;
    }
}
