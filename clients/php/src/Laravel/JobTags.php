<?php

declare(strict_types=1);

namespace Ackline\Laravel;

use Ackline\Internal\Field;
use BackedEnum;
use Illuminate\Broadcasting\BroadcastEvent;
use Illuminate\Events\CallQueuedListener;
use Illuminate\Mail\SendQueuedMailable;
use Illuminate\Notifications\SendQueuedNotifications;
use Illuminate\Support\Collection;
use Illuminate\Support\Facades\Log;
use ReflectionClass;
use ReflectionMethod;
use Stringable;
use Throwable;

/**
 * Reads tags() where Horizon does. Horizon has no limits on tags, so they are made to fit and never fail a dispatch.
 *
 * @internal
 */
final class JobTags
{
    /** Its name in Laravel's payload. */
    public const MEMBER = 'acklineTags';

    /** @return list<string> */
    public static function of(object $job): array
    {
        try {
            $given = array_map(self::text(...), self::given($job));
        } catch (Throwable $error) {
            self::warn($job, "gets no tags, since reading them has failed: {$error->getMessage()}");
            return [];
        }
        $tags = self::fit($given);
        if ($tags !== array_values(array_unique($given))) {
            self::warn($job, 'has tags that were changed or dropped. A job can have ' . Field::MAX_TAGS
                . ' strings of 1 to 256 bytes, without commas or control characters. It gets: ' . implode(',', $tags));
        }
        return $tags;
    }

    /**
     * @param array<array-key, mixed> $given
     * @return list<string>
     */
    public static function fit(array $given): array
    {
        $tags = array_filter(array_map(self::fitOne(...), $given), static fn (string $tag): bool => $tag !== '');
        return array_slice(array_values(array_unique($tags)), 0, Field::MAX_TAGS);
    }

    private static function fitOne(mixed $tag): string
    {
        $clean = (string) preg_replace('/[,\p{Cc}]/u', '_', mb_scrub(self::text($tag), 'UTF-8'));
        return rtrim(mb_strcut(ltrim($clean, ' '), 0, 256, 'UTF-8'), ' ');
    }

    /** It is empty for a value that has no text. */
    private static function text(mixed $tag): string
    {
        return match (true) {
            $tag instanceof BackedEnum => (string) $tag->value,
            is_string($tag), is_int($tag), is_float($tag), $tag instanceof Stringable => (string) $tag,
            default => '',
        };
    }

    /** @return array<array-key, mixed> */
    private static function given(object $job): array
    {
        if ($job instanceof CallQueuedListener) {
            $arguments = array_values((array) $job->data);
            // Its constructor is for the worker to run.
            $listener = (new ReflectionClass($job->class))->newInstanceWithoutConstructor();
            return [...self::read($listener, $arguments), ...self::read($arguments[0] ?? null)];
        }
        return [...self::read($job), ...self::read(match (true) {
            $job instanceof BroadcastEvent => $job->event,
            $job instanceof SendQueuedMailable => $job->mailable,
            $job instanceof SendQueuedNotifications => $job->notification,
            default => null,
        })];
    }

    /**
     * @param list<mixed> $arguments
     * @return array<array-key, mixed>
     */
    private static function read(mixed $source, array $arguments = []): array
    {
        $method = is_object($source) && method_exists($source, 'tags') ? new ReflectionMethod($source, 'tags') : null;
        return is_object($source) && $method !== null && $method->isPublic()
            ? Collection::wrap($method->invokeArgs($source, $arguments))->flatten()->all()
            : [];
    }

    private static function warn(object $job, string $what): void
    {
        $name = $job instanceof CallQueuedListener ? $job->class : $job::class;
        // A log that cannot be written must not fail the dispatch either.
        rescue(static fn () => Log::warning("The job $name $what"), report: false);
    }
}
