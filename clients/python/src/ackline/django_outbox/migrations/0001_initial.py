from importlib.resources import files
from typing import Any

from django.db import NotSupportedError, migrations

_SCHEMAS = {"postgresql": "postgres.sql", "mysql": "mysql.sql", "sqlite": "sqlite.sql"}


def create(_: Any, editor: Any) -> None:
    connection = editor.connection
    if connection.vendor not in _SCHEMAS:
        raise NotSupportedError("Ackline's outbox needs Postgres, MySQL or SQLite")
    # `ackline outbox install` may have been first.
    if "ackline_outbox" not in connection.introspection.table_names():
        script = (files("ackline.django_outbox") / _SCHEMAS[connection.vendor]).read_text()
        for statement in connection.ops.prepare_sql_script(script):
            editor.execute(statement, params=None)


def drop(_: Any, editor: Any) -> None:
    with editor.connection.cursor() as cursor:
        cursor.execute("SELECT 1 FROM ackline_outbox LIMIT 1")
        if cursor.fetchone():
            raise RuntimeError("ackline_outbox still has jobs, so let a relay empty it first")
    editor.execute("DROP TABLE ackline_outbox")
    if editor.connection.vendor == "postgresql":
        editor.execute("DROP FUNCTION ackline_outbox_commit")


class Migration(migrations.Migration):
    initial = True
    # MySQL refuses to create a table in a transaction. The others have one for the whole migration.
    operations = (migrations.RunPython(create, drop, atomic=False),)
