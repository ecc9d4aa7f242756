<?php

declare(strict_types=1);

namespace Ackline\Internal\Api;

use Ackline\AdminError;

/**
 * An HTTP response, from a server that closes the connection after it.
 *
 * @internal
 */
final class Response
{
    private function __construct(
        public readonly int $status,
        public readonly string $contentType,
        public readonly string $body,
    ) {
    }

    /** @param resource $stream */
    public static function read($stream): self
    {
        if (preg_match('~^HTTP/1\.\d (\d{3})~', self::line($stream), $match) !== 1) {
            throw new AdminError('the server has not answered in HTTP', 502);
        }
        $headers = [];
        while (($line = self::line($stream)) !== '') {
            $parts = explode(':', strtolower($line), 2);
            $headers[$parts[0]] = trim($parts[1] ?? '');
        }
        $body = match (true) {
            $match[1] === '204' => '',
            ($headers['transfer-encoding'] ?? '') === 'chunked' => self::chunks($stream),
            isset($headers['content-length']) => self::bytes($stream, (int) $headers['content-length']),
            default => (string) @stream_get_contents($stream),
        };
        return new self((int) $match[1], $headers['content-type'] ?? '', $body);
    }

    /** @param resource $stream */
    private static function chunks($stream): string
    {
        $body = '';
        while (($size = intval(self::line($stream), 16)) > 0) {
            $body .= self::bytes($stream, $size);
            self::line($stream);
        }
        return $body;
    }

    /** @param resource $stream */
    private static function line($stream): string
    {
        $line = (string) @fgets($stream);
        return str_ends_with($line, "\n") ? rtrim($line, "\r\n") : throw self::cutOff();
    }

    /** @param resource $stream */
    private static function bytes($stream, int $count): string
    {
        $bytes = (string) @stream_get_contents($stream, max(0, $count));
        return strlen($bytes) === $count ? $bytes : throw self::cutOff();
    }

    private static function cutOff(): AdminError
    {
        return new AdminError("the API's answer has not arrived, so the request may or may not have been done", 503);
    }
}
