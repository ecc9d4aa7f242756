<?php

// Adds a job with phpredis, and prints its outcome.

declare(strict_types=1);

// In single quotes: between double quotes, {$queue} would eat the braces.
$stream = 'ackline:{emails}';

$url = parse_url(getenv('REDIS_URL') ?: 'redis://127.0.0.1:6379');
$redis = new Redis();
$redis->connect($url['host'] ?? '127.0.0.1', $url['port'] ?? 6379);
$redis->setOption(Redis::OPT_READ_TIMEOUT, 65);
$reply = bin2hex(random_bytes(16));
$payload = json_encode(['to' => 'ada@example.com'], JSON_THROW_ON_ERROR);

$redis->xAdd($stream, '*', ['type' => 'welcome', 'payload' => $payload, 'reply_to' => $reply]);
$streams = $redis->xRead([$stream . ':reply:' . $reply => '0'], 1, 60000);
if (!$streams) {
    throw new RuntimeException('no outcome within 60 s');
}
echo current(current($streams))['result'], "\n";
