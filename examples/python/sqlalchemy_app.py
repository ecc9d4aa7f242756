"""A transaction of SQLAlchemy for each job, and jobs that are committed together with their rows."""

import os
from collections.abc import Iterator
from contextvars import ContextVar

import ackline
from sqlalchemy import create_engine
from sqlalchemy.orm import (
    DeclarativeBase,
    Mapped,
    Session,
    mapped_column,
    sessionmaker,
)

app = ackline.App.from_env(queue="orders")
engine = create_engine(os.environ["DATABASE_URL"])
NewSession = sessionmaker(engine)
session: ContextVar[Session] = ContextVar("session")


class Base(DeclarativeBase):
    pass


class Order(Base):
    __tablename__ = "orders"
    id: Mapped[int] = mapped_column(primary_key=True)
    state: Mapped[str] = mapped_column(default="new")


@app.around_run
def transaction(job: ackline.Job) -> Iterator[None]:
    with NewSession.begin() as own:
        session.set(own)
        yield


@app.task(max_attempts=1)
def ship(order_id: int, address: str) -> None:
    session.get().get_one(Order, order_id).state = "shipped"
    if not address:
        raise ValueError("there is no address")


def place(own: Session, order_id: int, address: str) -> None:
    """The order and its job are committed together, or not at all."""
    own.add(Order(id=order_id))
    job = ship.using(id=f"order-{order_id}").prepare(order_id, address)
    app.client.enqueue_in(own, job)
