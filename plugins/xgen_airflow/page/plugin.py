"""The Airflow plugin. Every scheduler and task loads it, so the page itself is imported by its first request."""

from typing import TYPE_CHECKING

from airflow.sdk.plugins_manager import AirflowPlugin

from xgen_airflow.links import PAGE_PREFIX, page_path

if TYPE_CHECKING:
    from starlette.types import Receive, Scope, Send


class LazyPage:
    async def __call__(self, scope: "Scope", receive: "Receive", send: "Send") -> None:
        from xgen_airflow.page.app import app

        await app(scope, receive, send)


class ReleasesPlugin(AirflowPlugin):
    name = "xgen"

    def __init__(self) -> None:
        self.fastapi_apps = [{"name": "Releases", "app": LazyPage(), "url_prefix": PAGE_PREFIX}]
        self.external_views = [
            {"name": "Releases", "href": page_path(""), "url_route": "releases", "destination": "nav"}
        ]
