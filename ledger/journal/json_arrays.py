"""JSON arrays as a way to pass many values in or out of a statement, the same over SQLite and PostgreSQL."""

from typing import Any

from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.functions import FunctionElement


class elements_of(FunctionElement[str]):
    """The strings of a JSON array, as a table with the one column `value`."""

    inherit_cache = True
    name = "elements"


class json_array_of(FunctionElement[str]):
    """An aggregate: a column's values, as the text of a JSON array. Those of one query are in the same order."""

    inherit_cache = True
    name = "gathered"


_FORMS = {
    (elements_of, "sqlite"): "json_each({})",
    (elements_of, "postgresql"): "json_array_elements_text(CAST({} AS json))",
    (json_array_of, "sqlite"): "json_group_array({})",
    (json_array_of, "postgresql"): "coalesce(CAST(json_agg({}) AS text), '[]')",
}


@compiles(elements_of)
@compiles(json_array_of)
def _compile(function: elements_of | json_array_of, compiler: Any, **options: Any) -> str:
    return _FORMS[type(function), compiler.dialect.name].format(compiler.process(function.clauses, **options))
