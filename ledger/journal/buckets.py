"""What the imports of a bucket remember from one run to the next. Without it, they only read everything again."""

from collections.abc import Iterable, Mapping

from sqlalchemy import Connection, select

from ledger.journal.database import in_slices
from ledger.journal.schema import bucket_objects, buckets


def read_bucket(connection: Connection, feed: str) -> tuple[str | None, dict[str, str]]:
    """Its state, and the stamp of each object that was read."""
    state = connection.execute(select(buckets.c.state).where(buckets.c.feed == feed)).scalar()
    stamps = select(bucket_objects.c.name, bucket_objects.c.stamp).where(bucket_objects.c.feed == feed)
    return state, dict(connection.execute(stamps).all())


def swap_state(connection: Connection, feed: str, old: str | None, new: str) -> bool:
    """False if another run has changed it."""
    if old is not None:
        mine = buckets.update().where(buckets.c.feed == feed, buckets.c.state == old)
        return connection.execute(mine.values(state=new)).rowcount == 1
    if connection.execute(select(buckets.c.feed).where(buckets.c.feed == feed)).first():
        return False
    connection.execute(buckets.insert().values(feed=feed, state=new))
    return True


def save_stamps(connection: Connection, feed: str, stamps: Mapping[str, str], forgotten: Iterable[str]) -> None:
    for names in in_slices([*stamps, *forgotten]):
        connection.execute(
            bucket_objects.delete().where(bucket_objects.c.feed == feed, bucket_objects.c.name.in_(names))
        )
    if stamps:
        rows = [{"feed": feed, "name": name, "stamp": stamp} for name, stamp in stamps.items()]
        connection.execute(bucket_objects.insert(), rows)
