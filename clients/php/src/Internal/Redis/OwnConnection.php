<?php

declare(strict_types=1);

namespace Ackline\Internal\Redis;

use Closure;
use Throwable;

/**
 * A connection that the library has made itself. It is opened at the first command, and again after an error, which
 * is how it follows a failover and a new password. A forked process opens its own.
 *
 * @internal
 */
final class OwnConnection implements Connection
{
    private ?Store $store = null;
    private int|false $process = false;

    public function __construct(private readonly Connector $connector)
    {
    }

    public static function fromEnvironment(): self
    {
        return new self(new Connector(new Settings()));
    }

    public function run(Closure $commands): mixed
    {
        if ($this->store === null || $this->process !== getmypid()) {
            $this->store = $this->connector->connect();
            $this->process = getmypid();
        }
        try {
            return $commands($this->store);
        } catch (Throwable $error) {
            $this->store = null;
            throw $error;
        }
    }
}
