<?php

declare(strict_types=1);

namespace Ackline\Tests;

use Ackline\Client;
use Ackline\InvalidValue;
use Ackline\NewJob;
use Ackline\Outcome;
use Ackline\Tests\Values\Invoice;
use Ackline\Tests\Values\Sample;
use Ackline\Tests\Values\Transfer;
use Ackline\Tests\Values\Withdrawal;
use Closure;
use PHPUnit\Framework\TestCase;
use stdClass;

/**
 * A value arrives equal, or is refused with the name of its field. Both processes have an ini setting that would round
 * floats. SEED and SAMPLES choose other values.
 */
final class ValuesTest extends TestCase
{
    private static Rig $rig;
    private static Client $client;

    public static function setUpBeforeClass(): void
    {
        self::$rig = new Rig();
        self::$rig->startWorker(['php', '-d', 'serialize_precision=10', __DIR__ . '/programs/values.php']);
        self::$client = new Client(self::$rig->redis());
        ini_set('serialize_precision', '10');
    }

    public static function tearDownAfterClass(): void
    {
        ini_restore('serialize_precision');
        self::$rig->stop();
    }

    public function testArguments(): void
    {
        self::check(
            fn (Sample $sample) => self::add("take $sample->form", $sample->value),
            fn (Outcome $outcome) => $outcome->output,
            mustAccept: ['arrays', 'objects', 'class'],
        );
    }

    public function testOutputs(): void
    {
        self::check(
            fn (Sample $sample, int $seed) => self::add("return $sample->form", $seed),
            fn (Outcome $outcome, Sample $sample) => match (true) {
                $outcome->succeeded() && $outcome->outputTruncated => ['refused' => $outcome->outputError],
                $sample->form === 'class' => Sample::fingerprint($outcome->outputAs(Invoice::class)),
                $sample->form === 'objects' => Sample::fingerprint(json_decode($outcome->json)->output),
                default => Sample::fingerprint($outcome->output),
            },
            mustAccept: ['arrays', 'objects', 'class'],
        );
    }

    public function testStepResultsInTheFirstRunAndInAReplay(): void
    {
        self::check(
            fn (Sample $sample, int $seed) => self::add('step', $seed),
            fn (Outcome $outcome) => match (true) {
                $outcome->state === 'dead' => ['refused' => strtok($outcome->error, "\n")],
                $outcome->output[0] === $outcome->output[1] => $outcome->output[0],
                default => 'the replay differs: ' . implode(' and ', $outcome->output),
            },
            mustAccept: ['arrays', 'class'],
        );
    }

    public function testSignals(): void
    {
        self::check(
            function (Sample $sample, int $seed): string {
                self::$client->signal('default', "signal-$seed", 'go', $sample->value);
                return self::add('signal', $sample->form !== 'objects', "signal-$seed");
            },
            fn (Outcome $outcome) => $outcome->output,
            mustAccept: ['arrays', 'objects'],
        );
    }

    public function testCheckpoints(): void
    {
        self::check(
            fn (Sample $sample, int $seed) => self::add('checkpoint', $seed),
            fn (Outcome $outcome) => $outcome->output,
            mustAccept: ['arrays'],
        );
    }

    public function testTheDeepestValueThatIsAcceptedArrives(): void
    {
        $deepest = array_reduce(range(1, 100), fn (mixed $inner) => [$inner]);
        $outcome = self::$client->enqueueAndWait('default', new NewJob('echo', $deepest), 30);
        self::assertSame($deepest, $outcome->output);
        $this->expectException(InvalidValue::class);
        new NewJob('echo', [$deepest]);
    }

    public function testAnObjectNeverArrivesAsAnotherClassOfAUnion(): void
    {
        foreach ([new Withdrawal(5), new Transfer(5)] as $sent) {
            $outcome = self::$client->enqueueAndWait('default', new NewJob('take unlike', $sent), 30);
            self::assertSame($sent::class, $outcome->output);
        }
        $outcome = self::$client->enqueueAndWait('default', new NewJob('take alike', new Withdrawal(5)), 30);
        self::assertSame('dead', $outcome->state);
        self::assertMatchesRegularExpression('/payload fits \S+Deposit and \S+Withdrawal alike/', $outcome->error);
    }

    public function testAnEmptyObjectCanBeWrittenAmongArrays(): void
    {
        self::assertSame('{"a":{},"b":[]}', (new NewJob('a', ['a' => new stdClass(), 'b' => []]))->fields['payload']);
    }

    /**
     * @param Closure(Sample, int): string $send It returns the id of a job.
     * @param Closure(Outcome, Sample): (string|array{refused: string}) $read It returns what has arrived.
     * @param list<string> $mustAccept The forms in which a value without a bad field may not be refused.
     */
    private static function check(Closure $send, Closure $read, array $mustAccept): void
    {
        $first = (int) (getenv('SEED') ?: 1);
        $sent = [];
        foreach (range($first, $first + (int) (getenv('SAMPLES') ?: 200) - 1) as $seed) {
            try {
                $sent[$seed] = $send(new Sample($seed), $seed);
            } catch (InvalidValue $refusal) {
                $sent[$seed] = ['refused' => $refusal->getMessage()];
            }
        }
        foreach ($sent as $seed => $id) {
            $sample = new Sample($seed);
            $result = is_array($id) ? $id : $read(self::$client->wait('default', $id, 30), $sample);
            $hint = "SEED=$seed SAMPLES=1: " . print_r($result, true);
            $isSupported = in_array($sample->form, $mustAccept, true);
            if (!is_array($result)) {
                self::assertNull($sample->badField, $hint);
                self::assertSame(Sample::fingerprint($sample->value), $result, $hint);
            } elseif ($isSupported) {
                self::assertNotNull($sample->badField, $hint);
                self::assertStringContainsString($sample->badField, $result['refused'], $hint);
            } else {
                $namesAField = '/(payload|result|checkpoint).* (is|has|would) /';
                self::assertMatchesRegularExpression($namesAField, $result['refused'], $hint);
            }
        }
    }

    private static function add(string $type, mixed $payload, ?string $id = null): string
    {
        return self::$client->enqueue('default', new NewJob($type, $payload, $id, maxAttempts: 1));
    }
}
