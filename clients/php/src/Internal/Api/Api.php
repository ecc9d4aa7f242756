<?php

declare(strict_types=1);

namespace Ackline\Internal\Api;

use Ackline\AdminError;
use Ackline\Internal\Json;
use Generator;
use InvalidArgumentException;
use JsonException;

/**
 * Makes requests to the HTTP API with PHP's own streams, so that it needs no extension.
 *
 * @internal
 */
final class Api
{
    private const PAGE = 200;

    public function __construct(public readonly Server $server)
    {
    }

    /**
     * @param list<string> $path The parts below /api/v1/queues, which can be any text.
     * @param array<string, int|string|null> $query
     * @param array<string, mixed>|null $body
     * @return array<string, mixed> The members of the answer.
     */
    public function request(string $method, array $path, array $query = [], ?array $body = null): array
    {
        return self::decode($this->json($method, $path, $query, $body));
    }

    /**
     * @param list<string> $path
     * @param array<string, int|string|null> $query
     * @return Generator<int, array<string, mixed>> The items of a list. A page is fetched when it is needed.
     */
    public function items(array $path, array $query = []): Generator
    {
        $cursor = null;
        do {
            /** @var array{items: list<array<string, mixed>>, next: ?string} $page */
            $page = $this->request('GET', $path, $query + ['limit' => self::PAGE, 'cursor' => $cursor]);
            // With `yield from`, each page would use the same keys again.
            foreach ($page['items'] as $item) {
                yield $item;
            }
            $cursor = $page['next'];
        } while ($cursor !== null);
    }

    /**
     * @param list<string> $path
     * @param array<string, int|string|null> $query
     * @param array<string, mixed>|null $body
     */
    public function json(string $method, array $path, array $query = [], ?array $body = null): string
    {
        if (in_array('', $path, true)) {
            throw new InvalidArgumentException('a queue, an id, a key or a name cannot be empty');
        }
        $target = implode('/', ["{$this->server->root()}/api/v1/queues", ...array_map(rawurlencode(...), $path)]);
        $parameters = http_build_query($query, '', '&', PHP_QUERY_RFC3986);
        $content = $body === null ? '' : Json::encode((object) $body);
        $response = $this->exchange($method, $parameters === '' ? $target : "$target?$parameters", $content);
        if ($response->status < 300) {
            return $response->status === 204 ? '{}' : $response->body;
        }
        if (!str_starts_with($response->contentType, 'application/problem+json')) {
            throw new AdminError("the server has answered $response->status, and not as Ackline's API does", 502);
        }
        throw new AdminError((string) self::decode($response->body)['detail'], $response->status);
    }

    /** @return array<string, mixed> */
    public static function decode(string $json): array
    {
        try {
            $members = Json::decode($json);
        } catch (JsonException $error) {
            throw new AdminError("PHP cannot decode the API's answer: {$error->getMessage()}", 502);
        }
        /** @var array<string, mixed> */
        return is_array($members) ? $members : throw new AdminError("the server's answer is no JSON object", 502);
    }

    private function exchange(string $method, string $target, string $content): Response
    {
        $headers = $this->server->headers()
            + ['Connection' => 'close', 'Content-Type' => 'application/json', 'Content-Length' => strlen($content)];
        $request = "$method $target HTTP/1.1\r\n";
        foreach ($headers as $name => $value) {
            $request .= "$name: $value\r\n";
        }
        $stream = $this->server->connect();
        try {
            // A server may refuse a body before it has read all of it, and its answer then says why.
            @fwrite($stream, "$request\r\n$content");
            return Response::read($stream);
        } finally {
            fclose($stream);
        }
    }
}
