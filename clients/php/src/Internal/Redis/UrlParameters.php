<?php

declare(strict_types=1);

namespace Ackline\Internal\Redis;

use SensitiveParameter;

/**
 * The query of a Redis URL, as the common clients spell it.
 *
 * @internal
 */
final class UrlParameters
{
    private const YES = ['true', '1', 'yes', 'on'];
    private const NO = ['false', '0', 'no', 'off'];

    /** @var array<string, string|bool> */
    private array $settings = [];

    public function __construct(#[SensitiveParameter] string $query, #[SensitiveParameter] string $fragment)
    {
        foreach (explode('&', $query) as $pair) {
            // `?ssl` alone is a flag, where `?ssl=` is a variable that was empty.
            $pair = in_array(strtolower($pair), ['ssl', 'tls'], true) ? 'tls=true' : $pair;
            [$name, $value] = array_pad(array_map(urldecode(...), explode('=', $pair, 2)), 2, '');
            if ($value !== '') {
                $this->read($name, $value);
            }
        }
        if ($fragment === 'insecure') {
            $this->settings['insecure'] = true;
        } elseif ($fragment !== '') {
            error_log('Ackline ignores what follows the # in the Redis URL.');
        }
    }

    /** @param 'database'|'user'|'password'|'cafile'|'local_cert'|'local_pk'|'peer_name' $setting */
    public function text(string $setting): ?string
    {
        return isset($this->settings[$setting]) ? (string) $this->settings[$setting] : null;
    }

    /** @param 'tls'|'insecure' $setting */
    public function flag(string $setting): bool
    {
        return ($this->settings[$setting] ?? false) === true;
    }

    private function read(string $name, #[SensitiveParameter] string $value): void
    {
        $word = (string) preg_replace('/^(ssl\.)?(cert_)?/', '', strtolower($value));
        $is = static fn (array $yes, array $no): bool => in_array($word, $yes, true)
            || (in_array($word, $no, true) ? false : throw Url::unusable("its parameter \"$name\" is not valid"));
        [$setting, $meaning] = match (str_replace(['_', '-'], '', strtolower($name))) {
            'db', 'database', 'dbindex', 'defaultdatabase', 'virtualhost' => ['database', trim($value)],
            'user', 'username' => ['user', $value],
            'pass', 'password', 'auth' => ['password', $value],
            'ssl', 'tls', 'usessl', 'usetls' => ['tls', $is(self::YES, self::NO)],
            'scheme' => ['tls', $is(['tls', 'ssl', 'rediss'], ['tcp', 'redis', 'unix'])],
            'sslcacerts', 'ssl[cafile]' => ['cafile', $value],
            'sslcertfile', 'ssl[localcert]' => ['local_cert', $value],
            'sslkeyfile', 'ssl[localpk]' => ['local_pk', $value],
            'sslhost', 'ssl[peername]', 'tlsservername' => ['peer_name', $value],
            'sslcertreqs', 'verifypeer'
                => ['insecure', $is(['none', ...self::NO], ['required', 'optional', 'full', 'ca', ...self::YES])],
            'ssl[verifypeer]', 'rejectunauthorized' => ['insecure', $is(self::NO, self::YES)],
            'skipverify', 'insecure' => ['insecure', $is(self::YES, self::NO)],
            default => [null, $value],
        };
        if ($setting === null) {
            // The worker takes such a URL with a warning, so its programs have to as well.
            error_log("Ackline ignores the parameter \"$name\" in the Redis URL.");
        } elseif (($this->settings[$setting] ??= $meaning) !== $meaning) {
            throw Url::unusable("its parameter \"$name\" contradicts an earlier one");
        }
    }
}
