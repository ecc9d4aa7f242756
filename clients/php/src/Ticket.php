<?php

declare(strict_types=1);

namespace Ackline;

/** Names one job, even if others have its id. `new Ticket(...$members)` makes it again from its decoded JSON. */
final class Ticket
{
    public function __construct(
        public readonly string $id,
        public readonly string $entryId,
        public readonly ?string $type,
        public readonly ?string $key,
        public readonly bool $replaces,
    ) {
    }

    /**
     * @internal
     * @param array<string, string> $fields Those of the XADD.
     */
    public static function of(array $fields, string $entryId): self
    {
        $replaces = isset($fields['ackline.debounce']) || isset($fields['ackline.replace']);
        $id = $fields['id'] ?? $entryId;
        return new self($id, $entryId, $fields['type'] ?? null, $fields['key'] ?? null, $replaces);
    }

    /** @internal */
    public function isLike(self|Outcome $other): bool
    {
        return $this->type === $other->type && $this->key === $other->key;
    }
}
