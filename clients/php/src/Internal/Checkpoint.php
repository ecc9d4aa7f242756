<?php

declare(strict_types=1);

namespace Ackline\Internal;

use Ackline\Internal\Values\Value;

/**
 * A job's checkpoint. A framework's driver can keep notes beside the handler's value, and those then last for exactly
 * as long as the job does.
 *
 * @internal
 */
final class Checkpoint
{
    private const NOTES = 'ackline.notes';

    public mixed $value;
    /** @var array<string, mixed> */
    public array $notes = [];

    public function __construct(private readonly Run $run, mixed $stored)
    {
        $this->value = $stored;
        if (is_array($stored) && is_array($stored[self::NOTES] ?? null)) {
            /** @var array<string, mixed> $notes */
            $notes = $stored[self::NOTES];
            $this->notes = $notes;
            $this->value = $stored['value'] ?? null;
        }
    }

    public static function encode(mixed $value): string
    {
        return Value::plain('checkpoint', $value, allowsObjects: false);
    }

    public function saveValue(string $json): void
    {
        $this->store($json, $this->notes);
        $this->value = Json::decode($json);
    }

    /** @param array<string, mixed> $notes */
    public function saveNotes(array $notes): void
    {
        $this->store(self::encode($this->value), $notes);
        $this->notes = $notes;
    }

    /** @param array<string, mixed> $notes */
    private function store(string $json, array $notes): void
    {
        if ($notes !== []) {
            $json = substr(Json::encodeLossy([self::NOTES => $notes]), 0, -1) . ",\"value\":$json}";
        }
        $this->run->request('checkpoint', "\"value\":$json");
    }
}
