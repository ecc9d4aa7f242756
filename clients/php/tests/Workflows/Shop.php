<?php

declare(strict_types=1);

namespace Ackline\Tests\Workflows;

use Ackline\ChildFailed;
use Ackline\Job;
use Ackline\NewJob;
use Ackline\PermanentFailure;
use Ackline\RetryIn;
use Ackline\Suspended;
use Ackline\Worker;
use Ackline\Workflow;
use PDO;
use RuntimeException;

/** Workflows that run under a real worker and under the test kit. Each has a folder for its effects. */
final class Shop
{
    private function __construct(
        private readonly Workflow $workflow,
        private readonly Job $job,
        private readonly array $payload,
    ) {
    }

    public static function worker(): Worker
    {
        $shop = fn (array $payload, Job $job) => (new self($job->workflow(), $job, $payload))->{$payload['flow']}();
        return (new Worker())
            ->handle('shop', $shop)
            ->handle('invoice', fn (string $customer) => "for $customer")
            ->handle('refuse', fn () => throw new PermanentFailure('out of stock'))
            ->handle('wait', fn (mixed $payload, Job $job) => $job->workflow()->waitForSignal('never'));
    }

    private function billInAnotherOrder(): array
    {
        return $this->bill($this->isFirstRun() ? ['ada', 'bob', 'cy'] : ['cy', 'ada', 'bob']);
    }

    private function billOthers(): array
    {
        return $this->bill($this->isFirstRun() ? ['ada', 'bob'] : ['ada', 'eve']);
    }

    private function refundAfterAFailure(): array
    {
        try {
            return [$this->workflow->step('ship', function (): string {
                $this->note('ship');
                return $this->isFirstRun() ? throw new CardDeclined(['fee' => 1.0]) : 'shipped';
            })];
        } catch (CardDeclined $error) {
            $this->effect('refund');
            $this->job->retireProcess();
            $this->workflow->sleep('cool off', 0.05);
            return [$error->getMessage(), $error->getCode(), $error->details, $error->hidden()];
        }
    }

    private function tryInALoop(): void
    {
        foreach (range(1, 3) as $try) {
            try {
                $this->workflow->step('charge', fn () => throw new RuntimeException($this->note("try $try")));
            } catch (RuntimeException) {
                $this->workflow->sleep('pause', 0.01);
            }
        }
    }

    private function retryAStep(): string
    {
        try {
            $charge = fn () => throw new RuntimeException($this->note('charge'));
            $this->workflow->step('charge', $charge, maxAttempts: 3, backoff: 0.01, maxBackoff: 0.02);
        } catch (RuntimeException) {
            $this->effect('give up');
        }
        try {
            $verify = fn () => throw new PermanentFailure($this->note('verify'));
            $this->workflow->step('verify', $verify, maxAttempts: 3);
        } catch (PermanentFailure) {
            $this->effect('report');
        }
        // Under the real worker, the test would time out if the backoff applied.
        $mail = fn () => $this->isFirstRun() ? throw new RetryIn(0.01) : 'mailed';
        return $this->workflow->step('mail', $mail, maxAttempts: 2, backoff: 3600);
    }

    private function shipAcrossADeploy(): string
    {
        $this->isDeployed()
            ? $this->workflow->call('ship', new NewJob('invoice', 'ada'))
            : $this->effect('ship');
        return $this->workflow->waitForSignal('delivered')->payload;
    }

    private function insureAfterADeploy(): bool
    {
        $isInsured = $this->isDeployed() && $this->workflow->patched('insurance');
        if ($isInsured) {
            $this->effect('insure');
        }
        $this->effect('ship');
        $this->workflow->waitForSignal('delivered');
        return $isInsured;
    }

    private function insertInATransaction(): int
    {
        $database = new PDO("sqlite:{$this->payload['folder']}/database");
        $database->exec('CREATE TABLE IF NOT EXISTS orders (number)');
        $database->beginTransaction();
        try {
            $this->workflow->step('insert', fn () => $database->exec('INSERT INTO orders VALUES (7)'));
            $this->workflow->sleep('wait', 0.2);
        } catch (Suspended $suspended) {
            $database->rollBack();
            throw $suspended;
        }
        $database->commit();
        return $database->query('SELECT count(*) FROM orders')->fetchColumn();
    }

    private function decide(): array
    {
        $winner = $this->workflow->first('decision', signals: ['approve', 'reject']);
        $this->effect($winner->name);
        return [$winner->name, $winner->value, $this->workflow->waitForSignal('approve')->payload];
    }

    private function race(): array
    {
        $slow = ['slow' => new NewJob('wait')];
        $winners = [
            $this->workflow->first('timer', signals: ['never'], sleeps: ['late' => 3600, '7' => 0.01], jobs: $slow),
            $this->workflow->first('quote', jobs: $slow + ['fast' => [new NewJob('invoice', 'ada'), 'default']]),
        ];
        try {
            $this->workflow->first('stock', sleeps: ['late' => 3600], jobs: ['check' => new NewJob('refuse')]);
        } catch (ChildFailed $failed) {
            $winners[] = ['state' => $failed->outcome->state];
        }
        return array_map(fn ($winner) => (array) $winner, $winners);
    }

    private function renew(): int
    {
        $month = $this->payload['month'] ?? 1;
        $this->workflow->step('charge', fn () => $this->note($this->job->idempotencyKey));
        return $month === 3 ? $month : $this->workflow->continueAsNew(['month' => $month + 1] + $this->payload);
    }

    private function book(): void
    {
        $this->effect('charge');
        $this->workflow->onCancel(function (): void {
            $this->workflow->sleep('settle', 0.01);
            $this->effect('refund ' . $this->workflow->call('credit note', new NewJob('invoice', 'ada')));
        });
        $this->effect('reserve');
        $this->workflow->onCancel(fn () => $this->effect('release'));
        try {
            $this->workflow->waitForSignal('travelled');
        } catch (Suspended) {
            $this->workflow->onCancel(fn () => $this->effect('never reached'));
        }
    }

    private function bill(array $customers): array
    {
        $jobs = array_map(fn (string $customer) => new NewJob('invoice', $customer), $customers);
        return array_combine($customers, $this->workflow->callAll('invoices', $jobs));
    }

    private function effect(string $name): void
    {
        $this->workflow->step($name, fn () => $this->note($name));
    }

    private function note(string $text): string
    {
        file_put_contents("{$this->payload['folder']}/effects", "$text\n", FILE_APPEND);
        return $text;
    }

    private function isFirstRun(): bool
    {
        return !file_exists("{$this->payload['folder']}/ran") && touch("{$this->payload['folder']}/ran");
    }

    private function isDeployed(): bool
    {
        clearstatcache();
        return file_exists("{$this->payload['folder']}/deployed");
    }
}
