<?php

declare(strict_types=1);

namespace App;

use Closure;

/** Where jobs write what happened to them, for a test in another process to read. */
final class Journal
{
    public static function write(string $line): void
    {
        file_put_contents(storage_path('journal'), "$line\n", FILE_APPEND);
    }

    /** A queued closure needs the class that made it, and the app cannot load a test's. */
    public static function writer(string $line): Closure
    {
        return static fn () => Journal::write($line);
    }

    /** @return list<string> */
    public static function read(): array
    {
        return is_file(storage_path('journal')) ? file(storage_path('journal'), FILE_IGNORE_NEW_LINES) : [];
    }
}
