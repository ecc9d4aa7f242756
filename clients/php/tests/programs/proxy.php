<?php

declare(strict_types=1);

// Usage: proxy.php PORT ANSWER...
// Gives each of the answers to one request.

$listener = stream_socket_server("tcp://127.0.0.1:$argv[1]");
echo "listening\n";
foreach (array_slice($argv, 2) as $answer) {
    $client = stream_socket_accept($listener, 30);
    stream_get_line($client, 65536, "\r\n\r\n");
    fwrite($client, $answer);
    fclose($client);
}
