<?php

declare(strict_types=1);

namespace Ackline\Internal;

use Throwable;

/**
 * An error's trace, with all of its causes, in the size that the worker keeps. Frames give way before causes do.
 *
 * @internal
 * @phpstan-type Frame array{file?: string, line?: int, class?: string, type?: string, function: string}
 */
final class Trace
{
    private const MAX_BYTES = 15 * 1024;
    private const SHORTEST_MESSAGE = 100;
    /** The room for a line that counts the frames that are left out. */
    private const NOTE_BYTES = 24;

    public static function of(Throwable $error, bool $withFrames = true): string
    {
        $chain = self::chain($error);
        $headings = self::headings($chain);
        $room = self::MAX_BYTES - strlen(implode("\n", $headings));
        $lines = [];
        foreach ($chain as $index => $link) {
            // What one error does not need of its share is left to the next.
            $frames = $withFrames ? self::frames($link, intdiv($room, count($chain) - $index)) : [];
            $room -= array_sum(array_map(strlen(...), $frames)) + count($frames);
            array_push($lines, ...($index === 0 ? [] : [$headings[$index - 1]]), ...$frames);
        }
        return implode("\n", $lines);
    }

    /** @return non-empty-list<Throwable> */
    private static function chain(Throwable $error): array
    {
        $chain = [spl_object_id($error) => $error];
        $cause = $error->getPrevious();
        while ($cause !== null && !isset($chain[spl_object_id($cause)])) {
            $chain[spl_object_id($cause)] = $cause;
            $cause = $cause->getPrevious();
        }
        return array_values($chain);
    }

    /**
     * @param non-empty-list<Throwable> $chain
     * @return list<string> One for each cause. Messages are cut only if they alone would not fit.
     */
    private static function headings(array $chain): array
    {
        $longest = self::MAX_BYTES;
        do {
            $headings = array_map(
                static fn (Throwable $cause): string => self::heading($cause, $longest),
                array_slice($chain, 1),
            );
            $longest = intdiv($longest * 3, 4);
        } while (strlen(implode("\n", $headings)) > self::MAX_BYTES && $longest >= self::SHORTEST_MESSAGE);
        return $headings;
    }

    private static function heading(Throwable $cause, int $longest): string
    {
        $message = $cause->getMessage();
        $shown = strlen($message) > $longest ? substr($message, 0, $longest) . '...' : $message;
        return 'Caused by ' . get_debug_type($cause) . ": $shown";
    }

    /**
     * getTraceAsString() can include the arguments of calls, which may be secrets.
     *
     * @return list<string>
     */
    private static function frames(Throwable $error, int $room): array
    {
        $all = self::isOwn($error->getFile()) ? [] : ["at {$error->getFile()}:{$error->getLine()}"];
        foreach (self::calls($error) as $index => $frame) {
            $place = isset($frame['file'], $frame['line']) ? "{$frame['file']}:{$frame['line']}" : '[internal]';
            $all[] = "#$index $place " . ($frame['class'] ?? '') . ($frame['type'] ?? '') . "{$frame['function']}()";
        }
        foreach ($all as $count => $line) {
            $room -= strlen($line) + 1;
            if ($room < self::NOTE_BYTES) {
                return $count === 0 ? [] : [...array_slice($all, 0, $count), '... ' . (count($all) - $count) . ' more'];
            }
        }
        return $all;
    }

    /**
     * Leaves out the calls that this library makes, and those that only lead to the application's code: the program
     * that has started the worker, and Laravel's way from the library to a job.
     *
     * @return list<Frame>
     */
    private static function calls(Throwable $error): array
    {
        /** @var list<Frame> $frames */
        $frames = $error->getTrace();
        $kept = [];
        $hasMetLibrary = false;
        $isInApplication = true;
        foreach (array_reverse($frames) as $frame) {
            $file = $frame['file'] ?? null;
            if ($file !== null && self::isOwn($file)) {
                $kept = $hasMetLibrary ? $kept : [];
                $hasMetLibrary = true;
                $isInApplication = false;
            } elseif ($isInApplication || ($file !== null && !str_contains($file, '/Illuminate/'))) {
                $isInApplication = true;
                $kept[] = $frame;
            }
        }
        return array_reverse($kept);
    }

    private static function isOwn(string $file): bool
    {
        return str_starts_with($file, dirname(__DIR__) . DIRECTORY_SEPARATOR);
    }
}
