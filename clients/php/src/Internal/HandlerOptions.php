<?php

declare(strict_types=1);

namespace Ackline\Internal;

/**
 * Checks the options of a handler or a step. A bad one in the hello would keep the process from starting.
 *
 * @internal
 */
final class HandlerOptions
{
    /**
     * @param array<string, int|float|bool|null> $options By the names of their parameters.
     * @return array<string, string|int|bool> As the protocol has them.
     */
    public static function describe(array $options): array
    {
        $described = [];
        foreach (array_filter($options, is_scalar(...)) as $name => $value) {
            $described[strtolower((string) preg_replace('/[A-Z]/', '_$0', $name))] = match (true) {
                is_bool($value) => $value,
                $name === 'maxAttempts', $name === 'maxCrashes' => Field::count($name, (int) $value),
                $name === 'timeout' => Field::timeout($value),
                $name === 'expiresIn' => Field::limit($name, $value),
                default => Field::span($name, $value),
            };
        }
        return $described;
    }
}
