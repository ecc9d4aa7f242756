<?php

declare(strict_types=1);

namespace Ackline\Tests;

use PDO;
use PDOException;
use RuntimeException;

/** A database from scripts/run-database, or a file of SQLite. The tests of one process share one of each kind. */
final class Database
{
    private const PASSWORD = 's3cret-of-app';

    private readonly string $folder;
    private int $port = 0;
    /** @var resource|null */
    private $server = null;

    /** @param 'postgres'|'mysql'|'sqlite' $kind */
    private function __construct(public readonly string $kind)
    {
        $this->folder = sys_get_temp_dir() . '/ackline-php-' . bin2hex(random_bytes(6));
        mkdir($this->folder);
        register_shutdown_function($this->stop(...));
        $kind === 'sqlite' ? $this->connect()->exec('PRAGMA journal_mode = WAL') : $this->start();
    }

    /** It has no outbox yet. */
    public static function fresh(string $kind): self
    {
        static $running = [];
        $database = $running[$kind] ??= new self($kind);
        $database->connect()->exec('DROP TABLE IF EXISTS ackline_outbox');
        return $database;
    }

    public static function kinds(): array
    {
        return ['Postgres' => ['postgres'], 'MariaDB' => ['mysql'], 'SQLite' => ['sqlite']];
    }

    /** What `ackline outbox schema` prints. */
    public function schema(): string
    {
        return shell_exec(escapeshellarg(Rig::binary()) . " outbox schema --database $this->kind");
    }

    /** @param array<int, mixed> $options */
    public function connect(array $options = [], ?string $charset = null): PDO
    {
        $address = "host=127.0.0.1;port=$this->port;dbname=shop";
        return new PDO(match ($this->kind) {
            'sqlite' => "sqlite:$this->folder/shop.db",
            'mysql' => "mysql:$address;charset=" . ($charset ?? 'utf8mb4'),
            'postgres' => "pgsql:$address;client_encoding=" . ($charset ?? 'UTF8'),
        }, 'app', self::PASSWORD, $options);
    }

    /** @return array<string, string> For the relay. */
    public function environment(): array
    {
        return ['ACKLINE_DATABASE' => $this->kind === 'sqlite'
            ? "sqlite://$this->folder/shop.db"
            : "$this->kind://app:" . self::PASSWORD . "@127.0.0.1:$this->port/shop"];
    }

    /** @return array<string, mixed> For Laravel's config/database.php. */
    public function settings(): array
    {
        $server = ['host' => '127.0.0.1', 'port' => $this->port, 'username' => 'app', 'password' => self::PASSWORD];
        return $this->kind === 'sqlite'
            ? ['driver' => 'sqlite', 'database' => "$this->folder/shop.db"]
            : ['driver' => $this->kind === 'mysql' ? 'mysql' : 'pgsql', 'database' => 'shop'] + $server;
    }

    /** How many committed rows the outbox has. */
    public function rows(): int
    {
        return (int) $this->connect()->query('SELECT COUNT(*) FROM ackline_outbox')->fetchColumn();
    }

    private function start(): void
    {
        $log = ['file', "$this->folder/log", 'a'];
        $deadline = time() + 90;
        while (true) {
            // Another test can take the port before the server binds it, and then the server exits.
            if ($this->server === null || !proc_get_status($this->server)['running']) {
                $this->port = Rig::freePort();
                $command = [dirname(__DIR__, 3) . '/scripts/run-database', $this->kind, $this->folder, "$this->port"];
                $this->server = proc_open($command, [['null'], $log, $log], $pipes);
            }
            try {
                $this->connect([PDO::ATTR_TIMEOUT => 5]);
                return;
            } catch (PDOException $error) {
                if (time() > $deadline) {
                    throw new RuntimeException("$this->kind does not start:\n" . file_get_contents($log[1]), 0, $error);
                }
                usleep(50_000);
            }
        }
    }

    private function stop(): void
    {
        if ($this->server !== null) {
            proc_terminate($this->server, SIGQUIT);
            proc_close($this->server);
        }
        exec('rm -rf ' . escapeshellarg($this->folder));
    }
}
