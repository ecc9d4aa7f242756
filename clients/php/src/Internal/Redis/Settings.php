<?php

declare(strict_types=1);

namespace Ackline\Internal\Redis;

use Ackline\Internal\Environment;
use InvalidArgumentException;

/**
 * How to reach Redis, from the worker's variables.
 *
 * @internal
 *
 * @phpstan-type Login array{username?: string, password?: string}
 */
final class Settings
{
    private const TLS_VARIABLES = [
        'cafile' => 'ACKLINE_REDIS_CA_FILE',
        'local_cert' => 'ACKLINE_REDIS_CERT_FILE',
        'local_pk' => 'ACKLINE_REDIS_KEY_FILE',
        'peer_name' => 'ACKLINE_REDIS_TLS_SERVER_NAME',
    ];

    public readonly Url $url;
    /** @var array<string, string|bool>|null The options of PHP's SSL context, or null without TLS. */
    public readonly ?array $tls;
    /** @var Login */
    public readonly array $sentinelLogin;
    private readonly ?string $password;
    private readonly ?string $passwordFile;

    public function __construct()
    {
        $this->url = new Url(
            Environment::variable('ACKLINE_REDIS') ?? Environment::variable('REDIS_URL') ?? 'redis://127.0.0.1:6379',
        );
        $this->tls = $this->readTls();
        $this->password = Environment::secret('ACKLINE_REDIS_PASSWORD') ?? $this->url->password;
        $this->passwordFile = Environment::variable('ACKLINE_REDIS_PASSWORD_FILE');
        $this->sentinelLogin = self::checkLogin('the Sentinels', [
            'username' => Environment::variable('ACKLINE_SENTINEL_USER'),
            'password' => Environment::secret('ACKLINE_SENTINEL_PASSWORD'),
        ]);
        // A mistake should show now, and not at the first job.
        $this->login();
    }

    /**
     * The file is read for each new connection, since it may hold a token that is renewed.
     *
     * @return Login
     */
    public function login(): array
    {
        $password = $this->password;
        if ($this->passwordFile !== null) {
            $text = (string) file_get_contents(self::readable($this->passwordFile));
            $password = rtrim(str_starts_with($text, "\u{feff}") ? substr($text, 3) : $text, "\r\n");
        }
        return self::checkLogin('Redis', ['username' => $this->url->user, 'password' => $password]);
    }

    /**
     * @param array{username: ?string, password: ?string} $login
     * @return Login
     */
    private static function checkLogin(string $server, array $login): array
    {
        if ($login['password'] !== null) {
            return array_filter($login, is_string(...));
        }
        return ($login['username'] ?? 'default') === 'default' ? [] : throw new InvalidArgumentException(
            "a user is named for $server, and there is no password for it. "
            . 'In a URL, a password alone follows a colon, as in redis://:PASSWORD@HOST',
        );
    }

    /** @return array<string, string|bool>|null */
    private function readTls(): ?array
    {
        $options = [];
        foreach (self::TLS_VARIABLES as $option => $variable) {
            $value = Environment::variable($variable) ?? $this->url->parameters->text($option);
            if ($value !== null) {
                $options[$option] = $option === 'peer_name' ? $value : self::readable($value);
            }
        }
        if (self::isInsecure() || ($this->url->usesTls && $this->url->parameters->flag('insecure'))) {
            $options += ['verify_peer' => false, 'verify_peer_name' => false];
        }
        $problem = match (true) {
            $options !== [] && !$this->url->usesTls => 'TLS settings are given, so the URL must start with rediss',
            isset($options['local_pk']) && !isset($options['local_cert']) => 'a key file needs a certificate file',
            default => null,
        };
        if ($problem !== null) {
            throw new InvalidArgumentException("Redis's settings cannot be used: $problem");
        }
        return $this->url->usesTls ? $options + ['verify_peer' => true, 'verify_peer_name' => true] : null;
    }

    private static function isInsecure(): bool
    {
        return match (strtolower(Environment::variable('ACKLINE_REDIS_INSECURE') ?? 'false')) {
            'true', 't', 'yes', 'y', 'on', '1' => true,
            'false', 'f', 'no', 'n', 'off', '0' => false,
            default => throw new InvalidArgumentException('ACKLINE_REDIS_INSECURE must be true or false'),
        };
    }

    private static function readable(string $path): string
    {
        return is_readable($path) && !is_dir($path) ? $path : throw new InvalidArgumentException("cannot read $path");
    }
}
