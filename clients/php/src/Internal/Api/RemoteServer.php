<?php

declare(strict_types=1);

namespace Ackline\Internal\Api;

use Ackline\AdminError;
use InvalidArgumentException;
use SensitiveParameter;

/**
 * An `ackline serve`, or a proxy in front of one.
 *
 * @internal
 */
final class RemoteServer implements Server
{
    private const CONNECT_SECONDS = 10;
    /** Clearing a long queue is one request. */
    private const ANSWER_SECONDS = 300;

    private readonly string $address;
    private readonly string $host;
    private readonly string $root;
    private readonly string $token;

    public function __construct(#[SensitiveParameter] string $url, #[SensitiveParameter] string $token)
    {
        $pattern = '~^http(?<tls>s?)://(?<host>[\w.-]+|\[[\da-f:.]+\])(?<port>:\d+)?(?<path>/[!-"$->@-\x7e]*)?$~iD';
        if (preg_match($pattern, $url, $parts, PREG_UNMATCHED_AS_NULL) !== 1) {
            throw new InvalidArgumentException('the URL of the API must have the form http[s]://HOST[:PORT][/PATH]');
        }
        $this->token = trim($token);
        if (preg_match('/^[!-~]+$/D', $this->token) !== 1) {
            throw new InvalidArgumentException('a token is made of printable ASCII characters, without spaces');
        }
        /** @var array{tls: string, host: string, port: ?string, path: ?string} $parts */
        [$transport, $usualPort] = $parts['tls'] === '' ? ['tcp', ':80'] : ['tls', ':443'];
        $this->address = "$transport://{$parts['host']}" . ($parts['port'] ?? $usualPort);
        $this->host = $parts['host'] . ($parts['port'] ?? '');
        $this->root = (string) preg_replace('~(/api/v1)?/*$~D', '', $parts['path'] ?? '', 1);
    }

    public function connect()
    {
        // With a context of its own, the certificate is verified whatever the application has made the default.
        $context = stream_context_create(['ssl' => ['verify_peer' => true, 'verify_peer_name' => true]]);
        $stream = @stream_socket_client($this->address, $code, $reason, self::CONNECT_SECONDS, context: $context);
        if ($stream === false) {
            // PHP gives no code and no reason for a failed handshake.
            $reason = $code === 0 && !$reason ? 'TLS has failed, perhaps for an untrusted certificate' : $reason;
            throw new AdminError("cannot connect to the API at $this->host: $reason", 503);
        }
        stream_set_timeout($stream, self::ANSWER_SECONDS);
        return $stream;
    }

    public function root(): string
    {
        return $this->root;
    }

    public function headers(): array
    {
        return ['Host' => $this->host, 'Authorization' => "Bearer $this->token"];
    }

    public function close(): void
    {
        // Each connection has ended with its request.
    }

    /** @return array<string, string> */
    public function __debugInfo(): array
    {
        return ['address' => $this->address, 'root' => $this->root];
    }
}
