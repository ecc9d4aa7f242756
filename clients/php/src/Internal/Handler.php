<?php

declare(strict_types=1);

namespace Ackline\Internal;

use Ackline\Bytes;
use Ackline\Internal\Values\Decoder;
use Ackline\Internal\Values\Mismatch;
use Ackline\Internal\Values\Type;
use Ackline\Internal\Values\Value;
use Ackline\InvalidValue;
use Ackline\Job;
use Ackline\PermanentFailure;
use Closure;
use Generator;
use InvalidArgumentException;
use ReflectionFunction;
use stdClass;

/**
 * A callable, and how a payload becomes its first argument. The payload is checked before the call, because a
 * TypeError from the call itself could also be a bug inside the handler, which deserves a retry.
 *
 * @internal
 */
final class Handler
{
    private readonly Type $takes;
    /** @var non-empty-list<string> */
    private readonly array $returns;

    /** @param array<string, string|int|bool> $options As the hello has them. */
    public function __construct(private readonly Closure $callable, public readonly array $options = [])
    {
        $function = new ReflectionFunction($callable);
        $parameter = $function->getParameters()[0] ?? null;
        $this->takes = $parameter === null ? new Type(['mixed']) : Type::of($parameter);
        $this->returns = Type::names($function->getReturnType());
        if ($function->getNumberOfRequiredParameters() > 2 || $this->takes->names === [Job::class]) {
            throw new InvalidArgumentException('a handler takes the payload, and then optionally the Ackline\Job');
        }
        if ($this->takes->items !== null) {
            throw new InvalidArgumentException("#[ArrayOf] is for a class's members; give the handler such a class");
        }
    }

    public function __invoke(Job $job): mixed
    {
        $output = ($this->callable)($this->argument($job), $job);
        return $output instanceof Generator
            ? throw new PermanentFailure('the handler has returned a generator, whose code never runs')
            : $output;
    }

    /** Whether it wants a payload's bytes even if they happen to be JSON. */
    public function takesOnlyBytes(): bool
    {
        return $this->takes->names === [Bytes::class];
    }

    /**
     * An object is only good as an output if the handler's signature tells its readers which class to ask for.
     *
     * @throws InvalidValue
     */
    public function encode(mixed $output): string
    {
        if ($output === null) {
            return 'null';
        }
        $class = is_object($output) ? $output::class : stdClass::class;
        return $class !== stdClass::class && in_array($class, $this->returns, true)
            ? Value::typed('output', $output, new Type([$class]))
            : Value::plain('output', $output, forObjects: "declare its class as the handler's return type");
    }

    private function argument(Job $job): mixed
    {
        $payload = $job->payload();
        if ($this->takes->allows($payload)) {
            return $payload;
        }
        if ($payload instanceof Bytes) {
            throw new PermanentFailure('payload is not JSON, but is declared as ' . implode('|', $this->takes->names));
        }
        try {
            return Decoder::decode($job->payload(associative: false), $this->takes);
        } catch (Mismatch $mismatch) {
            throw $mismatch->verdict('payload');
        }
    }
}
