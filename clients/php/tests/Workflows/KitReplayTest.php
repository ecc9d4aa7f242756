<?php

declare(strict_types=1);

namespace Ackline\Tests\Workflows;

use Ackline\Testing\FakeClient;

final class KitReplayTest extends ReplayCase
{
    protected function setUp(): void
    {
        parent::setUp();
        $this->client = new FakeClient(Shop::worker());
    }

    protected function untilSuspended(string $id): void
    {
        $this->client->drain();
        $jobs = array_column($this->client->jobs(), null, 'id');
        self::assertNotNull($jobs[$id]->awaitedSignal);
    }

    protected function untilEffects(array $effects): void
    {
        $this->client->drain();
        self::assertSame($effects, $this->effects());
    }

    protected function cancel(string $id): void
    {
        $this->client->cancel('default', $id);
    }
}
