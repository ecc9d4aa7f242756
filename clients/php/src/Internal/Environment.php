<?php

declare(strict_types=1);

namespace Ackline\Internal;

/**
 * Reads variables as the worker does.
 *
 * @internal
 */
final class Environment
{
    /** A variable exactly as it is, unless it is empty. Some loaders of .env files fill only the superglobals. */
    public static function secret(string $name): ?string
    {
        $value = getenv($name);
        $value = $value === false ? $_ENV[$name] ?? $_SERVER[$name] ?? null : $value;
        return is_string($value) && $value !== '' ? $value : null;
    }

    /** A variable without white space, and without the quotes that Docker's --env-file leaves around it. */
    public static function variable(string $name): ?string
    {
        $value = (string) preg_replace('/^(["\'])(.*)\1$/sD', '$2', trim(self::secret($name) ?? ''));
        return $value === '' ? null : $value;
    }
}
