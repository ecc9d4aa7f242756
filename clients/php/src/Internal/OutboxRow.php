<?php

declare(strict_types=1);

namespace Ackline\Internal;

use Ackline\NewJob;
use Ackline\OutboxTicket;
use InvalidArgumentException;
use PDO;
use PDOStatement;

/**
 * A job as a row of the table ackline_outbox.
 *
 * A server would convert text from the connection's character set, which need not be UTF-8, and an emulated prepare
 * would escape it by that set's rules. So the values travel in Base64, which is the same in all of them.
 *
 * @internal
 */
final class OutboxRow
{
    private const INSERT = 'INSERT INTO ackline_outbox (queue, type, payload, fields, payload_bytes) VALUES ';

    public readonly OutboxTicket $ticket;
    /** @var array<string, string> The job's fields, with those that the ticket relies on. */
    public readonly array $fields;
    private readonly string $queue;

    public function __construct(string $queue, NewJob $job)
    {
        $this->queue = Field::queue($queue);
        $unique = bin2hex(random_bytes(16));
        $replyTo = $job->id !== null && $job->replyTo === null ? $unique : null;
        $this->ticket = new OutboxTicket($job->id ?? $unique, $job->id !== null, $replyTo);
        $this->fields = $job->fields + ['id' => $unique] + ($replyTo === null ? [] : ['reply_to' => $replyTo]);
    }

    public function insert(PDO $pdo): void
    {
        $driver = (string) $pdo->getAttribute(PDO::ATTR_DRIVER_NAME);
        [$sql, $values] = $this->statement($driver);
        $mode = $pdo->getAttribute(PDO::ATTR_ERRMODE);
        $pdo->setAttribute(PDO::ATTR_ERRMODE, PDO::ERRMODE_EXCEPTION);
        try {
            /** @var PDOStatement $statement In this mode, a failure throws. */
            $statement = $pdo->prepare($sql);
            foreach ($values as $index => $value) {
                $isBlob = $driver === 'sqlite' && $index === array_key_last($values) && $value !== null;
                $statement->bindValue($index + 1, $value, $isBlob ? PDO::PARAM_LOB : PDO::PARAM_STR);
            }
            $statement->execute();
        } finally {
            $pdo->setAttribute(PDO::ATTR_ERRMODE, $mode);
        }
    }

    /**
     * @param string $driver As PDO or Laravel names it.
     * @return array{string, list<?string>} The INSERT and its values. SQLite must get the last of those as a blob.
     */
    public function statement(string $driver): array
    {
        [$text, $bytes] = match ($driver) {
            'pgsql' => ["convert_from(decode(?, 'base64'), 'UTF8')", "decode(?, 'base64')"],
            'mysql', 'mariadb' => ['CONVERT(FROM_BASE64(?) USING utf8mb4)', 'FROM_BASE64(?)'],
            // Its connections have no character set.
            'sqlite' => ['?', '?'],
            default => throw new InvalidArgumentException(
                "the outbox needs Postgres, MySQL, MariaDB or SQLite, and this connection's driver is \"$driver\"",
            ),
        };
        $encode = static fn (?string $value): ?string
            => $value === null || $driver === 'sqlite' ? $value : base64_encode($value);
        return [self::INSERT . "($text, $text, $text, $text, $bytes)", array_map($encode, $this->values())];
    }

    /** @return list<?string> */
    private function values(): array
    {
        $others = $this->fields;
        unset($others['type'], $others['payload']);
        $payload = $this->fields['payload'] ?? '';
        // Postgres has no place for a NUL in a text.
        $isText = Field::isText($payload) && !str_contains($payload, "\0");
        $type = $this->fields['type'] ?? null;
        return [$this->queue, $type, $isText ? $payload : null, Json::encode($others), $isText ? null : $payload];
    }
}
