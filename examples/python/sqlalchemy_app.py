"""A transaction of SQLAlchemy for each job, and jobs that are added only once their rows are committed."""

import os
from collections.abc import Iterator
from contextvars import ContextVar

from sqlalchemy import create_engine, event
from sqlalchemy.orm import (
    DeclarativeBase,
    Mapped,
    Session,
    SessionTransaction,
    mapped_column,
    sessionmaker,
)

import ackline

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


def enqueue_on_commit(own: Session, job: ackline.NewJob) -> None:
    within = own.get_nested_transaction() or own.get_transaction() or own.begin()
    own.info.setdefault("jobs", []).append((within, job))


@event.listens_for(NewSession, "after_commit")
def add_jobs(own: Session) -> None:
    if not own.in_nested_transaction():
        app.client.enqueue_many(job for _, job in own.info.pop("jobs", []))


@event.listens_for(NewSession, "after_transaction_end")
def forget_jobs(own: Session, ended: SessionTransaction) -> None:
    if ended.parent is None:
        own.info.pop("jobs", None)


@event.listens_for(NewSession, "after_soft_rollback")
def drop_jobs(own: Session, undone: SessionTransaction) -> None:
    own.info["jobs"] = [
        (within, job)
        for within, job in own.info.get("jobs", [])
        if not _is_in(within, undone)
    ]


def _is_in(inner: SessionTransaction | None, outer: SessionTransaction) -> bool:
    return inner is not None and (inner is outer or _is_in(inner.parent, outer))


@app.task(max_attempts=1)
def ship(order_id: int, address: str) -> None:
    session.get().get_one(Order, order_id).state = "shipped"
    if not address:
        raise ValueError("there is no address")
