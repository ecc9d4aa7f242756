<?php

declare(strict_types=1);

namespace Ackline\Tests\Values;

use Ackline\Bytes;
use ArrayObject;
use DateTime;
use DateTimeImmutable;
use DateTimeZone;
use stdClass;

/** A value that follows from a seed, so that a test and its worker can each make it. */
final class Sample
{
    private const SCALARS = [
        null, true, false, 0, -1, PHP_INT_MAX, PHP_INT_MIN, 9007199254740993,
        0.0, -0.0, 1.0, 0.1 + 0.2, 1e15, 1e21, 1.0e-7, PHP_FLOAT_MAX, 5e-324, 9223372036854775808.0,
        '', '0', '007', '1e3', 'null', '{"a":1}', "a\0b", "\0", "line\nbreak\u{2028}", 'Zoë 😀', '\\"/', "\u{feff}",
    ];
    private const KEYS = ['a', 'total', '', 'two words', 'ü', 7, -1, '07', '1.5', PHP_INT_MAX, 0, 1];
    private const ZONES = ['UTC', 'Europe/Paris', 'America/St_Johns', '+05:30', '-00:30', 'CEST'];

    public readonly mixed $value;
    /** How JSON's objects appear in it: "arrays", "objects" or "class". */
    public readonly string $form;
    /** The end of the path of the field that cannot travel, if there is one. */
    public readonly ?string $badField;

    public function __construct(int $seed)
    {
        mt_srand($seed);
        $this->form = self::pick(['arrays', 'arrays', 'objects', 'class']);
        [$this->value, $this->badField] = match (true) {
            $this->form === 'class' => mt_rand(0, 2) > 0 ? [self::invoice(2), null] : self::badInvoice(),
            mt_rand(0, 2) > 0 => [self::plain(3, $this->form === 'objects'), null],
            default => self::badPlain($this->form === 'objects'),
        };
    }

    /** It differs for any two values that a program can tell apart, and owes nothing to JSON. */
    public static function fingerprint(mixed $value): string
    {
        $precision = ini_set('serialize_precision', '17');
        $text = var_export($value, true);
        ini_set('serialize_precision', $precision);
        return $text;
    }

    private static function plain(int $depth, bool $objects): mixed
    {
        $kind = mt_rand($depth === 3 ? 1 : 0, $depth === 0 ? 2 : 7);
        if ($kind <= 2) {
            return $kind === 2 ? mt_rand() / mt_rand(1, 1000) * 10 ** mt_rand(-30, 30) : self::pick(self::SCALARS);
        }
        $members = [];
        for ($left = mt_rand(0, 4); $left > 0; $left--) {
            $members[$kind <= 4 ? count($members) : self::pick(self::KEYS)] = self::plain($depth - 1, $objects);
        }
        return $objects && $kind > 4 ? (object) $members : $members;
    }

    private static function badPlain(bool $objects): array
    {
        $loop = new stdClass();
        $loop->self = $loop;
        $bad = self::pick([
            NAN, -INF, "caf\xe9", ["\xff" => 1], ["\0key" => 1], STDIN, strlen(...), new Bytes('a'), new ArrayObject(),
            new DateTimeImmutable(), Status::Paid, Size::Small, new Item('pen'), $loop, (object) ["\0key" => 1],
            $objects ? ['key' => 1] : (object) ['key' => 1],
        ]);
        $inner = ['good' => self::plain(2, $objects), 'due' => $bad];
        $outer = ['items' => [self::plain(1, $objects), null, $objects ? (object) $inner : $inner]];
        return [$objects ? (object) $outer : $outer, '.items[2].due'];
    }

    private static function invoice(int $depth): Invoice
    {
        $items = [];
        for ($left = mt_rand(0, 3); $left > 0; $left--) {
            $price = (float) self::pick([2, 0.1 + 0.2, -0.0, 1e21]);
            $item = new Item('pen', $price, self::date(), self::pick(Size::cases()));
            $items[self::pick([count($items), 'gift', 9])] = $item;
        }
        $invoice = new Invoice(
            self::pick([7, '7', PHP_INT_MAX, '18446744073709551616']),
            self::pick(Status::cases()),
            $items,
            self::plain(2, false),
            self::pick([null, new stdClass(), (object) ['a' => self::plain(2, true)]]),
            $depth > 0 && mt_rand(0, 1) ? self::invoice($depth - 1) : null,
        );
        $invoice->sent = mt_rand(0, 1) ? DateTime::createFromImmutable(self::date()) : null;
        return $invoice;
    }

    private static function badInvoice(): array
    {
        $with = fn (mixed $item) => new Invoice(1, items: [new Item('pen'), $item]);
        return self::pick([
            [$with(new Item("\xff")), '.items[1].name'],
            [$with(new Item('pen', NAN)), '.items[1].price'],
            [$with(new Item('pen', discount: 5)), '.items[1].discount'],
            [$with(new Item('pen', due: self::date()->setDate(12000, 1, 1))), '.items[1].due'],
            [$with(new GiftItem('pen')), '.items[1]'],
            [$with(['name' => 'pen']), '.items[1]'],
            [new Invoice(1, extra: ['due' => self::date()]), '.extra.due'],
            [new Invoice(1, extra: [Status::Paid]), '.extra[0]'],
            [new Invoice(1, extra: [new Bytes('a')]), '.extra[0]'],
            [new Invoice(1, extra: new stdClass()), '.extra'],
            [new Invoice(1, extra: new ArrayObject([1])), '.extra'],
            [new Invoice(1, replaces: new Invoice(2, labels: (object) ['a' => ['b' => 1]])), '.replaces.labels.a'],
        ]);
    }

    private static function date(): DateTimeImmutable
    {
        // The last two are the same time on the clocks of Paris, as summer time ends.
        $seconds = self::pick([mt_rand(0, 2 ** 31), mt_rand(0, 2 ** 31), 1792888200, 1792891800]);
        return DateTimeImmutable::createFromFormat('U.u', sprintf('%d.%06d', $seconds, mt_rand(0, 999_999)))
            ->setTimezone(new DateTimeZone(self::pick(self::ZONES)));
    }

    private static function pick(array $choices): mixed
    {
        return $choices[mt_rand(0, count($choices) - 1)];
    }
}
