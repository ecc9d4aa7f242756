<?php

declare(strict_types=1);

namespace Ackline\Internal;

use InvalidArgumentException;

/**
 * Checks the options of a handler or a step. A bad one in the hello would keep the process from starting.
 *
 * @internal
 */
final class HandlerOptions
{
    private const COUNTS = ['maxAttempts', 'maxCrashes'];
    private const NEVER_ZERO = ['timeout', 'expiresIn'];

    /**
     * @param array<string, int|float|null> $options By the names of their parameters.
     * @return array<string, string|int> As the protocol has them.
     */
    public static function describe(array $options): array
    {
        $described = [];
        foreach (array_filter($options, is_numeric(...)) as $name => $value) {
            $described[strtolower((string) preg_replace('/[A-Z]/', '_$0', $name))] = match (true) {
                in_array($name, self::COUNTS, true) => Field::count($name, (int) $value),
                in_array($name, self::NEVER_ZERO, true) => Field::limit($name, $value),
                $value < 0 => throw new InvalidArgumentException("$name must not be negative"),
                default => Field::delay($name, $value),
            };
        }
        return $described;
    }
}
