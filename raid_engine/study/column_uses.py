"""The type and the role of each of a table's columns in one study."""

from collections.abc import Iterable
from typing import cast

from raid_engine.result.column_use import ColumnUse, Role
from raid_engine.spec import Spec
from raid_engine.study.design.fields import VALUE_FIELDS, get_cluster_columns
from raid_engine.table import Table, Variable


def list_column_uses(
    table: Table, spec: Spec, variables: Iterable[Variable]
) -> tuple[ColumnUse, ...]:
    """`spec` has its defaults filled in, and `variables` are those in use."""
    kinds = {variable.name: variable.kind for variable in variables}
    roles: dict[str, Role] = dict.fromkeys(spec.exclude, "excluded")
    roles |= {name: "adjust_for" for name in spec.adjust_for if name in kinds}
    roles |= dict.fromkeys(get_cluster_columns(spec), "cluster")
    roles |= {name: "covariate" for name in spec.covariates or [] if name in kinds}
    # These roles are the names of the spec's fields.
    roles |= {getattr(spec, field): cast(Role, field) for field in (*VALUE_FIELDS, "treatment")}
    roles[spec.response or ""] = "response"
    constant = {*(spec.covariates or []), *spec.adjust_for} - kinds.keys()
    uses = []
    for column in table.columns:
        name = column.name
        reason = "constant" if name in constant else column.set_aside
        reason = "identifier" if spec.types.get(name) == "identifier" else reason
        role = roles.get(name, "set_aside" if reason else "excluded")
        uses.append(
            ColumnUse(
                name=name,
                type=kinds.get(name) or spec.types.get(name) or column.type,
                role=role,
                missing=column.missing,
                reason=reason if role == "set_aside" else None,
            )
        )
    return tuple(uses)
