<?php

declare(strict_types=1);

namespace Ackline\Tests\Workflows;

use Ackline\Internal\Channel;
use Ackline\Job;
use Ackline\NewJob;
use Ackline\RetryIn;
use Ackline\StepFailed;
use Ackline\Testing\FakeClient;
use Ackline\Tests\Order;
use Ackline\Tests\Values\Status;
use Ackline\Worker;
use Closure;
use DateTimeImmutable;
use Error;
use ErrorException;
use Exception;
use LogicException;
use PDO;
use PHPUnit\Framework\Attributes\DataProvider;
use PHPUnit\Framework\TestCase;
use RuntimeException;
use Throwable;

final class StoredErrorTest extends TestCase
{
    public static function exactErrors(): array
    {
        $deep = array_reduce(range(1, 99), fn (array $inner) => [$inner], []);
        return [
            'hidden properties' => [fn () => throw new CardDeclined(['fee' => 1.0, 7 => [null]], Status::Paid, 'x')],
            'a deep property' => [fn () => throw new CardDeclined($deep)],
            'causes' => [fn () => throw new LogicException('a', 1, new CardDeclined(previous: new Error('c', 3)))],
            'a code that is a string' => [fn () => (new PDO('sqlite::memory:'))->query('SELECT * FROM nowhere')],
            'an Error' => [fn () => intdiv(1, 0)],
            'a severity' => [fn () => throw new ErrorException('a', 1, E_NOTICE, 'elsewhere.php', 7)],
            'bytes' => [fn () => throw new RuntimeException("caf\xe9\0")],
            'a RetryIn' => [fn () => throw new RetryIn(30, 'busy')],
            'a result that is refused' => [fn () => NAN],
        ];
    }

    /** @dataProvider exactErrors */
    #[DataProvider('exactErrors')]
    public function testAReplayThrowsAnEqualError(Closure $step): void
    {
        [$first, $replayed] = self::caught($step);
        self::assertNotSame($first, $replayed);
        self::assertSame(self::state($first), self::state($replayed));
    }

    public function testTheFirstRunGetsTheOriginalAndAReplayRunsNoConstructor(): void
    {
        $error = new CardDeclined();
        $error->retryAt = new DateTimeImmutable('2026-03-01 09:30 Europe/Paris');
        $constructed = CardDeclined::$constructed;
        [$first, $replayed] = self::caught(fn () => throw $error);
        self::assertSame([$error, $constructed], [$first, CardDeclined::$constructed]);
        self::assertSame('2026-03-01 09:30 Europe/Paris', $replayed->retryAt->format('Y-m-d H:i e'));
    }

    public static function lostValues(): array
    {
        return [[new Order(7)], [[NAN]], ["\xff"], [Status::Paid], [str_repeat('a', 1 << 20)]];
    }

    /** @dataProvider lostValues */
    #[DataProvider('lostValues')]
    public function testAPropertyThatIsLostDoesNotFallBackToItsDefault(mixed $value): void
    {
        $error = new CardDeclined(['kept']);
        $error->response = $value;
        [, $replayed] = self::caught(fn () => throw $error);
        self::assertSame(['kept'], $replayed->details);
        $this->expectExceptionMessage('$response must not be accessed before initialization');
        $replayed->response;
    }

    public function testAnAnonymousClassIsReplayedAsItsParent(): void
    {
        [, $replayed] = self::caught(fn () => throw new class (['a']) extends CardDeclined {
            private string $secret = 'its own';
        });
        self::assertSame([CardDeclined::class, ['a']], [$replayed::class, $replayed->details]);
    }

    public function testAnErrorOfAnySizeIsStored(): void
    {
        $wrap = fn (?Throwable $cause) => new RuntimeException(str_repeat("\1\xff", 1 << 18), 0, $cause);
        [$first, $replayed] = self::caught(fn () => throw array_reduce(range(1, 40), $wrap));
        self::assertSame(substr($first->getMessage(), 0, 64 * 1024), $replayed->getMessage());
        self::assertInstanceOf(RuntimeException::class, $replayed->getPrevious());
    }

    public static function classesThatCannotBeBuilt(): array
    {
        return [['App\Removed'], [Order::class], [PaymentError::class], [Throwable::class], ['FiberError'], ['../a']];
    }

    /** @dataProvider classesThatCannotBeBuilt */
    #[DataProvider('classesThatCannotBeBuilt')]
    public function testStepFailedStandsInForAClassThatCannotBeBuilt(string $class): void
    {
        $properties = [['name' => 'code', 'value' => 402], ['name' => 'step', 'value' => 'another']];
        $error = $this->replayed(['class' => $class, 'message' => 'declined', 'properties' => $properties]);
        self::assertInstanceOf(StepFailed::class, $error);
        self::assertSame(
            ['charge', $class, 'declined', 402],
            [$error->step, $error->class, $error->getMessage(), $error->getCode()],
        );
    }

    public function testAPropertyWhoseTypeHasChangedIsLost(): void
    {
        $properties = [['name' => 'retryAt', 'value' => 7], ['name' => 'constructed', 'value' => -1]];
        $error = $this->replayed(['class' => CardDeclined::class, 'message' => '', 'properties' => $properties]);
        self::assertNotSame(-1, CardDeclined::$constructed);
        $this->expectExceptionMessage('$retryAt must not be accessed before initialization');
        $error->retryAt;
    }

    /** @return list<Throwable> What the first run and the replay have caught. */
    private static function caught(Closure $step): array
    {
        $caught = [];
        $handler = function (mixed $payload, Job $job) use ($step, &$caught): void {
            try {
                $job->workflow()->step('charge', $step);
            } catch (Throwable $error) {
                $caught[] = $error;
            }
            $job->workflow()->sleep('a day', 86400);
        };
        $outcome = (new FakeClient((new Worker())->handle('a', $handler)))->enqueueAndWait('q', new NewJob('a'), 1);
        self::assertSame(['succeeded', 2], [$outcome->state, count($caught)], (string) $outcome->error);
        return $caught;
    }

    /** What a step throws if other code has stored this failure. */
    private function replayed(array $stored): Throwable
    {
        $channel = $this->createStub(Channel::class);
        $channel->method('receive')->willReturn(
            json_encode(['op' => 'reply', 'run' => 1, 'request' => 1, 'status' => 'failed', 'value' => $stored]),
        );
        $worker = (new Worker())->handle('a', function (mixed $payload, Job $job) use (&$error): void {
            try {
                $job->workflow()->step('charge', fn () => null);
            } catch (Throwable $error) {
                return;
            }
        });
        $client = new FakeClient();
        $client->enqueue('q', new NewJob('a'));
        $worker->answer($client->jobs()[0]->line(null, null), $channel);
        return $error;
    }

    private static function state(?Throwable $error): ?array
    {
        if ($error === null) {
            return null;
        }
        $base = $error instanceof Error ? Error::class : Exception::class;
        $properties = get_mangled_object_vars($error);
        unset($properties["\0$base\0trace"], $properties["\0$base\0previous"]);
        return [$error::class, $properties, self::state($error->getPrevious())];
    }
}
