<?php

declare(strict_types=1);

namespace Ackline\Laravel;

use Illuminate\Console\Command;
use Illuminate\Queue\QueueManager;

/** @internal */
final class ClaimCommand extends Command
{
    /** @var string */
    protected $signature = 'ackline:claim
        {queues* : The names of the queues}
        {--share : Join the applications that have a queue, so that all of them run the jobs of all}
        {--connection=ackline : The name of the queue connection}';

    /** @var string */
    protected $description = 'Take Ackline queues over from other Laravel applications, or share them';

    public function handle(): int
    {
        /** @var QueueManager $manager */
        $manager = $this->laravel->make('queue');
        /** @var string $name */
        $name = $this->option('connection');
        $connection = $manager->connection($name);
        if (!$connection instanceof AcklineQueue) {
            $this->error('That queue connection does not use the driver "ackline".');
            return 1;
        }
        $claims = $connection->claims;
        /** @var list<string> $queues */
        $queues = $this->argument('queues');
        foreach ($queues as $queue) {
            $others = array_values(array_diff($claims->read($queue), [$claims->identity]));
            $owners = $this->option('share') ? [...$others, $claims->identity] : [$claims->identity];
            $claims->write($queue, $owners);
            $this->line("The queue \"$queue\" belongs to \"" . implode('" and "', $owners) . '".');
            foreach (array_diff($others, $owners) as $former) {
                $this->warn("\"$former\" can no longer use it, and its jobs will not run unless it shares it again.");
            }
        }
        return 0;
    }
}
