<?php

declare(strict_types=1);

namespace Ackline\Internal;

use RuntimeException;

/**
 * Finds the program `ackline`.
 *
 * @internal
 */
final class Binary
{
    /** @param string $advice What the error says after the problem. */
    public static function find(string $advice): string
    {
        $named = Environment::variable('ACKLINE_BINARY');
        $candidates = $named !== null ? [$named] : array_map(
            static fn (string $folder): string => "$folder/ackline",
            array_filter(explode(PATH_SEPARATOR, (string) getenv('PATH'))),
        );
        foreach ($candidates as $path) {
            if (is_file($path) && is_executable($path)) {
                return realpath($path) ?: $path;
            }
        }
        $problem = $named === null ? 'ackline is not on the PATH' : "ACKLINE_BINARY is $named, which is not a program";
        throw new RuntimeException("$problem. $advice");
    }
}
