<?php

declare(strict_types=1);

namespace Ackline\Internal\Redis;

use Ackline\Internal\Environment;
use Ackline\Internal\Field;
use InvalidArgumentException;

/**
 * What all of Ackline's keys start with.
 *
 * @internal
 */
final class Prefix
{
    public const VARIABLE = 'ACKLINE_PREFIX';

    public readonly string $name;

    public function __construct(?string $name = null)
    {
        $this->name = $name ?? Environment::variable(self::VARIABLE) ?? 'ackline';
        if (preg_match('/^[\w.-]{1,128}(:[\w.-]{1,128})*$/D', $this->name) !== 1) {
            throw new InvalidArgumentException('the prefix must be names of A-Z a-z 0-9 _ . - joined by colons');
        }
    }

    /** The key of a queue's stream. */
    public function key(string $queue): string
    {
        return $this->name . ':{' . Field::queue($queue) . '}';
    }
}
