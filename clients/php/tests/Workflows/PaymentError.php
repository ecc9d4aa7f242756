<?php

declare(strict_types=1);

namespace Ackline\Tests\Workflows;

use RuntimeException;
use Throwable;

abstract class PaymentError extends RuntimeException
{
    public function __construct(string $message, private readonly string $account, ?Throwable $previous = null)
    {
        parent::__construct($message, 402, $previous);
    }

    public function account(): string
    {
        return $this->account;
    }
}
