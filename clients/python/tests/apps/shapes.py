"""Types that a careless round trip changes, and seeded generators of their values."""

import dataclasses
import enum
import random
import struct
from collections import OrderedDict, defaultdict
from collections.abc import Callable
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple
from uuid import UUID, uuid4
from zoneinfo import ZoneInfo

from pydantic import (
    AfterValidator,
    AliasPath,
    Base64Bytes,
    BaseModel,
    ConfigDict,
    Field,
    SecretStr,
    computed_field,
    field_serializer,
)
from pydantic.alias_generators import to_camel


class Colour(enum.StrEnum):
    RED = "red"


class Point(NamedTuple):
    x: int
    y: float


class Login(BaseModel):
    user: str
    password: SecretStr
    salt: str = Field("", exclude=True)


class Aliased(BaseModel):
    user_id: int = Field(0, serialization_alias="userId")
    sender: str = Field("", alias="from")
    city: str = Field("", validation_alias=AliasPath("address", "lines", 1))


class Camel(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, extra="forbid", strict=True)
    due_on: date
    pair: tuple[int, int]

    @computed_field
    def year(self) -> int:
        return self.due_on.year


class Patch(BaseModel):
    name: str | None = None
    age: int | None = 18
    tags: list[str] = Field(default_factory=list)


class Event(BaseModel):
    id: UUID = Field(default_factory=uuid4)
    at: datetime

    @field_serializer("at")
    def show(self, at: datetime) -> str:
        return f"{at:%d %B}"


class Cat(BaseModel):
    kind: Literal["cat"] = "cat"
    name: str


class Dog(BaseModel):
    kind: Literal["dog"] = "dog"
    name: str


class Kitten(Cat):
    weeks: int = 1


class Price(BaseModel):
    cents: Annotated[int, AfterValidator(lambda euros: euros * 100)]


@dataclasses.dataclass
class Item:
    due: date
    login: Login | None = None


class Order(BaseModel):
    items: list[Item]
    total: float = 0.0


class Dice(random.Random):
    """With a `risk`, it sometimes puts a value where it does not belong."""

    risk = 0.0
    is_spoiled = False

    def roll(self, shape):
        if self.random() < self.risk:
            self.is_spoiled = True
            return self.choice(MISFITS)(self)
        return shape.make(self)

    def several(self, shape):
        return [self.roll(shape) for _ in range(self.randrange(4))]


class Shape(NamedTuple):
    annotation: Any
    make: Callable[[Dice], Any]


def text(dice):
    odd = ["", "NaN", "null", "1", "2030-01-01", '"\\', "\0\n\u2028", "\ufeffé日🦀", "[{" * 120, "**********"]
    return dice.choice(odd) if dice.random() < 0.6 else "".join(chr(dice.randrange(0xD800)) for _ in range(5))


def integer(dice):
    return dice.choice([0, -1, 2**31, 2**53 + 1, -(2**63) - 1, 2**64, 10**400, dice.getrandbits(dice.randrange(1, 90))])


def number(dice):
    [bits] = struct.unpack("d", dice.randbytes(8))
    return dice.choice(
        [0.0, -0.0, 1.0, 0.1, 1e16, 1e22, 5e-324, 1.7976931348623157e308, bits if bits - bits == 0 else 2.5]
    )


def day(dice):
    return date.fromordinal(dice.randrange(1, date.max.toordinal()))


def moment(dice):
    zone = dice.choice([None, UTC, timezone(timedelta(minutes=-210)), ZoneInfo("Europe/Berlin")])
    # Berlin's clocks skip the first of these times, and repeat the second.
    local = dice.choice([datetime(2030, 3, 31, 2, 30), datetime(2030, 10, 27, 2, 30), datetime(2031, 1, 1, 0, 0, 0, 1)])
    return local.replace(tzinfo=zone, fold=dice.randrange(2) if zone else 0)


def plain(dice):
    return dice.choice(
        [
            *(text, integer, number, lambda _: None, lambda _: dice.random() < 0.5),
            lambda _: dice.several(ANY),
            lambda _: {text(dice): each for each in dice.several(ANY)},
        ]
    )(dice)


def some(dice, **fields):
    return {name: value for name, value in fields.items() if dice.random() < 0.5}


def login(dice):
    return Login(user=text(dice), password=text(dice), **some(dice, salt=text(dice)))


def order(dice):
    made = Order(items=[], **some(dice, total=number(dice)))
    made.items = [Item(dice.roll(DAY), dice.choice([None, login(dice)])) for _ in range(dice.randrange(3))]
    return made


def nested(levels):
    return [nested(levels - 1)] if levels else 1


def cycle(_):
    value = []
    value.append(value)
    return value


ANY, DAY = Shape(Any, plain), Shape(date, day)
KEYS = [Shape(str, text), Shape(int, integer), DAY, Shape(UUID, lambda dice: UUID(int=dice.getrandbits(128)))]
LEAVES = [
    ANY,
    *KEYS,
    Shape(float, number),
    Shape(bool, lambda dice: dice.random() < 0.5),
    Shape(datetime, moment),
    Shape(time, lambda dice: time(dice.randrange(24), microsecond=dice.randrange(10**6))),
    Shape(timedelta, lambda dice: timedelta(microseconds=dice.randrange(-(10**15), 10**15))),
    Shape(Decimal, lambda dice: Decimal(f"{dice.getrandbits(120)}e{dice.randrange(-40, 5)}")),
    Shape(Path, lambda dice: Path("/tmp", text(dice))),
    Shape(Colour, lambda _: Colour.RED),
    Shape(Point, lambda dice: Point(integer(dice), number(dice))),
    Shape(SecretStr, lambda dice: SecretStr(text(dice))),
    Shape(list[Base64Bytes], lambda dice: [dice.randbytes(5)]),
    Shape(Login, login),
    Shape(Aliased, lambda dice: Aliased(**some(dice, user_id=7, address={"lines": ["", "Oslo"]}, **{"from": "a"}))),
    Shape(Camel, lambda dice: Camel(dueOn=day(dice), pair=(1, integer(dice)))),
    Shape(Patch, lambda dice: Patch(**some(dice, name=text(dice), age=dice.choice([None, 18]), tags=[]))),
    Shape(Event, lambda dice: Event(id=UUID(int=dice.getrandbits(128)), at=moment(dice))),
    Shape(Annotated[Cat | Dog, Field(discriminator="kind")], lambda dice: dice.choice([Cat, Dog])(name=text(dice))),
    Shape(Order, order),
]
MISFITS = [
    *(text, integer, number, day, moment, login, cycle),
    *(
        lambda _, value=value: value
        for value in (
            *(None, True, float("nan"), float("-inf"), 10**5000, "\ud800", {"\udc00": 1}, [b"\xff"], [b"text"]),
            *((1, 2), {1}, {1: "a"}, {1: "a", "1": "b"}, {None: 1}, {(1, 2): 3}, 1j, range(3), print, nested(150)),
            *(Decimal("1.5"), Colour.RED, OrderedDict(a=1), defaultdict(list), Kitten(name="a"), Price(cents=1)),
        )
    ),
]


def combine(chooser, depth):
    if depth == 0:
        return chooser.choice(LEAVES)
    one, other, key = combine(chooser, depth - 1), chooser.choice(LEAVES), chooser.choice(KEYS)
    return chooser.choice(
        [
            Shape(list[one.annotation], lambda dice: dice.several(one)),
            Shape(tuple[one.annotation, other.annotation], lambda dice: (dice.roll(one), dice.roll(other))),
            Shape(dict[key.annotation, one.annotation], lambda dice: {key.make(dice): v for v in dice.several(one)}),
            Shape(tuple[set[key.annotation], one.annotation], lambda dice: ({key.make(dice)}, dice.roll(one))),
            Shape(list[one.annotation] | None, lambda dice: dice.choice([None, [dice.roll(one)]])),
        ]
    )


SHAPES = [*LEAVES, ANY, ANY, *(combine(random.Random(n), 1 + n % 3) for n in range(35))]


def generate(seed):
    """Return the number of a shape, a value for it, and whether that value may be refused."""
    dice = Dice(seed)
    dice.risk = dice.choice([0, 0, 0.3])
    shape = seed % len(SHAPES)
    value = dice.roll(SHAPES[shape])
    return shape, value, dice.is_spoiled
