"""xgen under FAB: forms assigned by user name, and three roles. `python -m xgen_airflow.fab` creates the roles."""

from typing import Any

from airflow.providers.fab.auth_manager.cli_commands.utils import get_application_builder
from airflow.providers.fab.auth_manager.fab_auth_manager import FabAuthManager

from xgen_airflow.assignees import id_from_name

_ANSWER_FORMS = ("can_edit", "HITL Detail")


class XgenFabAuthManager(FabAuthManager):
    """Airflow looks for "FabAuthManager" in the setting, so this class's name must hold that."""

    def is_authorized_hitl_task(self, *, assigned_users: set[str], user: Any) -> bool:
        by_name = id_from_name(user.get_name()) in assigned_users
        return by_name or super().is_authorized_hitl_task(assigned_users=assigned_users, user=user)


def create_roles() -> None:
    """Adds what is missing, so it can run at every start."""
    with get_application_builder() as builder:
        security = builder.sm
        security.sync_roles()
        # Without sight of the plugins, the UI hides the Releases page.
        viewer = [*security.VIEWER_PERMISSIONS, ("can_read", "Plugins")]
        operator = [*viewer, *security.USER_PERMISSIONS, *security.OP_PERMISSIONS]
        roles = {
            "Operator": [permission for permission in operator if permission != _ANSWER_FORMS],
            "Approver": [*viewer, _ANSWER_FORMS, ("can_edit", "DAGs"), ("menu_access", "HITL Detail")],
            "Auditor": [*viewer, ("can_read", "Audit Logs"), ("menu_access", "Audit Logs")],
        }
        security.bulk_sync_roles({"role": name, "perms": permissions} for name, permissions in roles.items())


if __name__ == "__main__":
    create_roles()
