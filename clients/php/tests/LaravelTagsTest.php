<?php

declare(strict_types=1);

namespace Ackline\Tests;

use App\Jobs\Tagged;
use App\TaggedMail;
use App\TaggedNotification;
use Illuminate\Broadcasting\BroadcastEvent;
use Illuminate\Events\CallQueuedListener;
use Illuminate\Mail\SendQueuedMailable;
use Illuminate\Notifications\SendQueuedNotifications;
use Illuminate\Support\Facades\Artisan;
use Illuminate\Support\Facades\Queue;

final class LaravelTagsTest extends LaravelCase
{
    public function testTagsAreReadWhereHorizonReadsThem(): void
    {
        Queue::bulk([new Tagged(['order:1', 7, 'order:1']), new Tagged()]);
        Queue::push(new CallQueuedListener(Tagged::class, 'handle', [new Tagged(['event'])]));
        Queue::push(new BroadcastEvent(new Tagged(['broadcast'])));
        Queue::push(new SendQueuedMailable(new TaggedMail()));
        Queue::push(new SendQueuedNotifications(collect(), new TaggedNotification()));

        self::assertSame(['order:1,7', null, 'of event,event', 'broadcast', 'mail', 'notification'], $this->tags());
        self::assertFileDoesNotExist(storage_path('laravel.log'));
    }

    public function testBadTagsAreMadeToFitWithAWarning(): void
    {
        Queue::push(new Tagged(["a,b\n", 'x' . str_repeat('é', 200), 'c%FF', '', null]));
        Queue::push(new Tagged(range(1, 12)));
        Queue::push(new Tagged(null));

        self::assertSame(['a_b_,x' . str_repeat('é', 127) . ',c?', '1,2,3,4,5,6,7,8,9,10', null], $this->tags());
        $log = file_get_contents(storage_path('laravel.log'));
        self::assertSame(2, substr_count($log, 'changed or dropped'));
        self::assertStringContainsString('reading them has failed: no order', $log);
    }

    public function testAFailedJobKeepsItsTagsAndHasOnlyItsOwnFrames(): void
    {
        $this->work();
        $outcome = $this->outcomeOf(Queue::push(new Tagged(['order:1'])));
        self::assertSame(['order:1'], $outcome->tags);
        self::assertMatchesRegularExpression('~^at \S+/Jobs/Tagged.php:\d+$~D', $outcome->errorTrace);

        Artisan::call('queue:retry', ['id' => ['all']]);
        self::assertCount(2, array_unique(array_column([...$this->admin()->jobs('default', tag: 'order:1')], 'id')));
    }

    /** @return list<?string> */
    private function tags(): array
    {
        return array_map(fn (array $entry) => $entry['ackline.tags'] ?? null, $this->entries());
    }
}
