<?php

declare(strict_types=1);

namespace App\Jobs;

use Illuminate\Contracts\Queue\ShouldQueue;
use RuntimeException;

/** It also stands in for a listener and for an event. */
class Tagged implements ShouldQueue
{
    public function __construct(public ?array $given = [])
    {
    }

    public function tags(?self $event = null): array
    {
        $tags = $event === null ? $this->given ?? throw new RuntimeException('no order') : ["of {$event->given[0]}"];
        // Laravel refuses a job whose properties are not UTF-8, so such bytes are given percent-encoded.
        return array_map(fn (mixed $tag) => is_string($tag) ? rawurldecode($tag) : $tag, $tags);
    }

    public function handle(): void
    {
        throw new RuntimeException('out of paper');
    }
}
