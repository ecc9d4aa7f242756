"""What is accepted, what is refused and how that is said, in the test mode."""

import dataclasses
import functools
import json
from collections import Counter, deque
from collections.abc import Iterable, Sequence
from contextvars import ContextVar, copy_context
from datetime import date, datetime, timedelta
from decimal import Decimal
from typing import Annotated, Any, Unpack
from zoneinfo import ZoneInfo

import pytest
from apps.shapes import Aliased, Camel, Cat, Colour, Event, Item, Kitten, Login, Order, Patch, Price, nested
from pydantic import BaseModel, Field, Json, PlainSerializer, PrivateAttr, SecretStr
from typing_extensions import TypedDict

from ackline import App, ChildFailed, EncodeError, NewJob, OutputError, current_job, testing

DAY = date(2030, 5, 1)


class Cached(BaseModel):
    _token: str = PrivateAttr("")


class Settings(BaseModel):
    retries: int = None
    extra: Json[list[int]] = "[]"


TENANT = ContextVar("tenant", default="public")


class Stamped(BaseModel):
    _day: date = PrivateAttr(default_factory=date.today)


@dataclasses.dataclass
class Report:
    day: date = dataclasses.field(init=False, default_factory=date.today)


@dataclasses.dataclass
class Basket:
    prices: list[int]
    total: int = dataclasses.field(init=False)

    def __post_init__(self):
        self.total, self.coupons, self.tenant = sum(self.prices), [], TENANT.get()

    @functools.cached_property
    def dearest(self):
        return max(self.prices)


class Account(BaseModel):
    name: str = "ada"
    password_hash: str = Field("", exclude=True)
    token: SecretStr | None = None
    card: Annotated[str, PlainSerializer(lambda card: card and "****")] = ""


class Row(TypedDict):
    name: str
    password_hash: Annotated[str, Field(exclude=True)]


class Table(BaseModel):
    rows: list[Row]


def changed(model, **attributes):
    for name, value in attributes.items():
        setattr(model, name, value)
    return model


def arrival(function, *args, **kwargs):
    app = App()
    task = app.task(function)
    with testing.capture(app) as jobs:
        task.enqueue(*args, **kwargs)
        return jobs.drain()[0].output


def send(annotation, sent):
    arrived = []

    def receive(value: annotation):
        arrived.append(value)
        assert current_job().meta == {}

    arrival(receive, sent)
    return arrived[0]


@pytest.mark.parametrize(
    ("annotation", "value", "path", "problem"),
    [
        (Any, {"when": [DAY]}, "value.when[0]", "has the type date, and would arrive as str"),
        (Any, {"by id": {7: "a"}}, "value['by id']", "a key of the type int"),
        (Any, Colour.RED, "value", "has the type Colour"),
        (dict[str, Any], {"a": Colour.RED}, "value.a", "has the type Colour"),
        (Any, nested(100), "value" + "[0]" * 99, "100 levels"),
        (int, "hunter2", "value", "does not fit its declared type"),
        (int, "1", "value", "would arrive as int"),
        (int, True, "value", "has the type bool"),
        (float, 2**53 + 1, "value", "would arrive as float"),
        (str | date, DAY, "value", "would arrive as str"),
        (Sequence[int], (1, 2), "value", "would arrive as list"),
        (Iterable[int], iter([1]), "value", "is an iterator"),
        (list[bytes], [b"\xffhunter2"], "value[0]", "Base64Bytes"),
        (list[Cat], [Kitten(name="hunter2")], "value[0]", "has the type Kitten, and would arrive as Cat"),
        (Price, Price(cents=2), "value.cents", "safe to run twice"),
        (Cached, changed(Cached(), _token="hunter2"), "value._token", "private attribute"),
        (Stamped, Stamped(), "value._day", "private attribute"),
        (Report, Report(), "value.day", "not a parameter of the constructor"),
        (Basket, changed(Basket([1]), coupons=["hunter2"]), "value.coupons", "not a parameter of the constructor"),
        (deque[int], deque([1], maxlen=2), "value", "another maxlen"),
        (Order, Order(items=[], total=float("nan")), "value.total", "is NaN"),
        (Order, changed(Order(items=[]), items=[Item(DAY), Item("hunter2")]), "value.items[1].due", "does not fit"),
    ],
)
def test_a_refusal_names_the_field_and_not_its_value(annotation, value, path, problem):
    with pytest.raises(EncodeError, match=problem) as refusal:
        send(annotation, value)
    assert refusal.value.path == path
    assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize(
    ("annotation", "value"),
    [
        (Any, nested(99)),
        (float, 1),
        (Decimal, 0),
        (str, Colour.RED),
        (dict[str, int], Counter("abb")),
        (Settings, Settings(extra="[1]")),
        (Login, Login(user="a", password="hunter2", salt="b")),
        (Annotated[int, Field(alias="from")], 1),
    ],
)
def test_what_arrives_equal_is_accepted(annotation, value):
    assert send(annotation, value) == value


def test_generated_and_changed_defaults_keep_their_values_and_stay_unset():
    event, patch = Event(at=datetime(2030, 1, 1)), Patch(name=None)
    patch.tags.append("new")
    arrived = send(tuple[Event, Patch], (event, patch))
    assert arrived == (event, patch)
    assert [each.model_fields_set for each in arrived] == [{"at"}, {"name"}]


def test_state_that_a_constructor_derives_arrives_unless_it_comes_from_the_callers_context():
    def send_as(tenant):
        TENANT.set(tenant)
        basket = Basket([1, 2])
        assert basket.dearest == 2
        return send(Basket, basket)

    assert vars(copy_context().run(send_as, "public")) == vars(Basket([1, 2]))
    with pytest.raises(EncodeError, match=r"^value\.tenant "):
        copy_context().run(send_as, "acme")


def test_an_argument_keeps_its_time_zone():
    sent = datetime(2030, 3, 30, 9, tzinfo=ZoneInfo("Europe/Berlin"))
    [arrived] = send(tuple[datetime], (sent,))
    assert (arrived + timedelta(days=1)).isoformat() == "2030-03-31T09:00:00+02:00"


@pytest.mark.parametrize("fold", [0, 1])
@pytest.mark.parametrize("local", [datetime(2030, 3, 31, 2, 30), datetime(2030, 10, 27, 2, 30)])
def test_a_time_that_the_clocks_skip_or_repeat_keeps_its_offset(local, fold):
    sent = local.replace(tzinfo=ZoneInfo("Europe/Berlin"), fold=fold)
    assert repr(send(datetime, sent)) == repr(sent)


def test_a_default_of_none_takes_none():
    def checkout(cart: str = None):  # noqa: RUF013
        return [cart]

    assert arrival(checkout, None) == [None]


class Extras(TypedDict):
    due: date


def test_keyword_arguments_follow_their_annotation():
    def each(**days: date) -> list[int]:
        return [day.year for day in days.values()]

    def unpacked(**extras: Unpack[Extras]) -> int:
        return extras["due"].year

    assert (arrival(each, a=DAY), arrival(unpacked, due=DAY)) == ([2030], 2030)


def test_a_decimal_from_another_producer_keeps_all_its_digits():
    app = App()

    @app.task
    def pay(amount: Decimal) -> str:
        return str(amount)

    with testing.capture(app) as jobs:
        assert jobs.run(NewJob("default", "pay", b'{"amount":12345678901234567.89}')).output == "12345678901234567.89"


def test_a_long_number_beside_a_decimal_is_an_ordinary_float():
    app = App()

    @app.task
    def pay(amount: Decimal, details):
        return details

    with testing.capture(app) as jobs:
        run = jobs.run(NewJob("default", "pay", b'{"amount":1,"details":{"rates":[0.10000000000000001]}}'))
    assert run.output == {"rates": [0.1]}


def test_bytes_that_look_like_json_arrive_as_they_are_or_are_refused():
    def exact(data: bytes, /) -> bytes:
        return data

    def anything(data, /):
        return data

    assert arrival(exact, b'{ "a": 1.0e0 }') == b'{ "a": 1.0e0 }'
    assert arrival(anything, b"\xff") == b"\xff"
    with pytest.raises(EncodeError, match="would be read as JSON"):
        arrival(anything, b"1")
    with pytest.raises(EncodeError, match="would arrive as bytes"):
        arrival(exact, "text")


shop = App()


@shop.task
def profile() -> list[Aliased]:
    return [Aliased(user_id=7)]


@shop.task
def mislabelled() -> dict[str, int]:
    return {"total": "hunter2"}


@shop.task
def compare(name: str = "profile") -> list[Any]:
    workflow = current_job().workflow
    [typed] = workflow.call("typed", shop._tasks[name].prepare())
    return [typed.user_id, workflow.call("plain", NewJob("default", name))]


def test_an_output_keeps_the_form_that_other_languages_read():
    with testing.capture(shop) as jobs:
        assert jobs.run(compare.prepare()).output == [7, [{"userId": 7, "from": "", "city": ""}]]
        assert shop.client.wait("default", profile.enqueue(), timeout=1).output == [Aliased(user_id=7)]


def test_a_computed_field_that_its_model_would_refuse_is_left_out():
    def make() -> Camel:
        return Camel(dueOn=DAY, pair=(1, 2))

    assert arrival(make) == make()


@pytest.mark.parametrize(
    ("annotation", "value", "path"),
    [
        (Account, Account(password_hash="hunter2"), "output.password_hash"),
        (list[Account], [Account(token="hunter2")], "output[0].token"),
        (Account, Account(card="hunter2"), "output.card"),
        (Table, Table(rows=[{"name": "ada", "password_hash": "hunter2"}]), "output.rows[0].password_hash"),
        (dict[str, Any], {"token": SecretStr("hunter2")}, "output.token"),
    ],
)
def test_an_output_never_shows_what_its_type_hides(annotation, value, path):
    app = App()

    @app.task
    def sign_up() -> annotation:
        return value

    with testing.capture(app) as jobs:
        run = jobs.run(sign_up.prepare())
    assert run.state == "succeeded"
    assert run.output_error.startswith(f"{path} ")
    assert "hunter2" not in repr(run)


def test_an_output_whose_hidden_fields_are_not_set_is_stored():
    def sign_up() -> tuple[Account, Aliased]:
        return Account(), Aliased(address={"lines": ["", "Oslo"]})

    assert arrival(sign_up) == sign_up()


def test_an_output_that_belies_its_annotation_is_not_stored():
    with testing.capture(shop) as jobs:
        run = jobs.run(compare.prepare("mislabelled"))
    assert isinstance(run.exception, ChildFailed)
    assert "output.total does not fit" in str(run.exception)
    assert "hunter2" not in str(run.exception)


def test_a_stored_output_that_no_longer_fits_raises_when_it_is_read(connection):
    app = App(connection)
    app.task(type="profile")(profile._function)
    stored = {"id": "a", "state": "succeeded", "type": "profile", "attempts": 1, "finished_at": "2030-01-01T00:00:00Z"}
    connection.set("ackline:{values}:result:a", json.dumps(stored | {"output": 1, "output_redacted": True}))
    outcome = app.client.outcome("values", "a")
    assert (outcome.state, outcome.output_redacted) == ("succeeded", True)
    with pytest.raises(OutputError, match="return annotation"):
        _ = outcome.output


def test_a_checkpoint_comes_back_as_its_type():
    app = App()

    @app.task
    def resume() -> Item | None:
        earlier = current_job().load_checkpoint(as_type=Item)
        current_job().save_checkpoint(Item(DAY), as_type=Item)
        return earlier

    with testing.capture(app) as jobs:
        first = jobs.run(resume.prepare())
        assert (first.output, first.checkpoint) == (None, {"due": "2030-05-01", "login": None})
        assert jobs.run(resume.prepare(), checkpoint=first.checkpoint).output == Item(DAY)
        assert jobs.run(resume.prepare(), checkpoint=Item(DAY)).output == Item(DAY)
