<?php

declare(strict_types=1);

namespace Ackline\Conformance;

use Ackline\Admin;
use Ackline\Admin\JobInfo;
use Ackline\NewJob;
use DateTimeImmutable;
use stdClass;

/** The producer's action "admin". */
final class AdminAction
{
    public static function run(stdClass $request): mixed
    {
        $admin = isset($request->redis->env)
            ? Admin::fromEnvironment($request->prefix ?? null)
            : Admin::fromRedis($request->redis->url, $request->prefix ?? null);
        [$queue, $id, $key] = [$request->queue, $request->options->id ?? null, $request->options->key ?? null];
        return match ($request->operation) {
            'job' => self::shown($admin->job($queue, $id)),
            'jobs' => array_column([...$admin->jobs($queue, $request->state, key: $key)], 'id'),
            'search' => self::search($admin, $request),
            'pause_type' => $admin->pauseType($queue, $request->type),
            'resume_type' => $admin->resumeType($queue, $request->type),
            'counts' => $admin->counts($queue),
            'cancel' => $admin->cancel($queue, $id),
            'retry' => $admin->retry($queue, $id),
            'delete' => $admin->delete($queue, $id),
            'pause' => $admin->pause($queue, $key),
            'resume' => $admin->resume($queue, $key),
            'clear' => $admin->clear($queue, $key),
            'set_schedule' => self::setSchedule($admin, $request),
            'schedules' => array_column([...$admin->schedules($queue)], 'name'),
            'remove_schedule' => $admin->removeSchedule($queue, $id),
        };
    }

    private static function search(Admin $admin, stdClass $request): array
    {
        $filter = (array) $request->options;
        foreach (array_intersect_key((array) $request, ['since' => true, 'until' => true]) as $name => $seconds) {
            $filter[$name] = new DateTimeImmutable(sprintf('@%.3F', $seconds));
        }
        return array_map(
            fn ($job) => ['id' => $job->id, 'tags' => $job->tags, 'payload_preview' => $job->payloadPreview],
            [...$admin->jobs($request->queue, ...$filter)],
        );
    }

    private static function setSchedule(Admin $admin, stdClass $request): void
    {
        $given = ['payload' => true, 'tags' => true];
        $job = new NewJob($request->type ?? null, ...array_intersect_key((array) $request, $given));
        $admin->setSchedule($request->queue, $request->options->id, $job, every: $request->every);
    }

    private static function shown(?JobInfo $job): ?array
    {
        return $job === null ? null : [
            'id' => $job->id,
            'state' => $job->state,
            'type' => $job->type,
            'key' => $job->key,
            'attempts' => $job->attempts,
            'progress' => $job->progress,
            'error_class' => $job->outcome?->errorClass,
        ];
    }
}
