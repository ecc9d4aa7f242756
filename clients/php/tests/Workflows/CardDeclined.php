<?php

declare(strict_types=1);

namespace Ackline\Tests\Workflows;

use Ackline\Tests\Values\Status;
use DateTimeImmutable;
use Throwable;

class CardDeclined extends PaymentError
{
    public static int $constructed = 0;
    public mixed $response = 'no response';
    public ?DateTimeImmutable $retryAt = null;

    /** Its parent has a private property of the same name as $account. */
    public function __construct(
        public readonly array $details = [],
        protected Status $status = Status::Paid,
        private string $account = 'the card',
        ?Throwable $previous = null,
    ) {
        self::$constructed++;
        parent::__construct('the card is declined', 'the customer', $previous);
    }

    public function hidden(): array
    {
        return [$this->status->name, $this->account, $this->account()];
    }
}
