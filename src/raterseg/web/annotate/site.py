"""The lead's routes, and the way from each link to its own application, which only that link's secret opens."""

import re
from collections.abc import Callable
from functools import lru_cache
from typing import Annotated, Any, Literal
from urllib.parse import urlencode

from fastapi import Body, FastAPI
from starlette.types import Receive, Scope, Send

from raterseg.web.annotate.progress import progress
from raterseg.web.annotate.team import Team
from raterseg.web.guard import LOOPBACK, guarded_app
from raterseg.web.pages import add_pages
from raterseg.web.review.desk import Desk
from raterseg.web.review.routes import make_app

LONGEST_GUIDELINES = 20_000
_PREFIX = re.compile(r"/(?:raters/([1-9]\d{0,8})|settle)(?=/)")
Name = Annotated[str, Body(embed=True, max_length=200)]


class Site:
    def __init__(self, team: Team, secret: str, host: str = LOOPBACK) -> None:
        self._team, self._secret, self._lead = team, secret, _lead_app(team, secret, host)
        self._app_of: Callable[[Desk, str], FastAPI] = lru_cache(256)(lambda desk, key: make_app(desk, key, host))
        self._review_app: Callable[[Desk], FastAPI] = lru_cache(1)(lambda desk: make_app(desk, secret, host))
        for rater, key in team.secrets.items():  # now, and not while the others are drawing
            self._app_of(team.desks[rater], key)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """A link that is revoked leads to the lead's application, which refuses it."""
        app, team = self._lead, self._team
        if prefix := _PREFIX.match(scope.get("path", "")):
            if prefix[1] and (secret := team.secrets.get(rater := int(prefix[1]))):
                app, scope = self._app_of(team.desks[rater], secret), {**scope, "root_path": prefix[0]}
            elif not prefix[1] and (review := team.review):
                app, scope = self._review_app(review), {**scope, "root_path": prefix[0]}
        await app(scope, receive, send)


def _lead_app(team: Team, secret: str, host: str) -> FastAPI:
    app, project = guarded_app(secret, host=host), team.project

    @app.get("/api/progress")
    def how_far() -> dict[str, Any]:
        ended = {"learning": "The learning has stopped. Start raterseg annotate again to go on with it."}
        return progress(project) | (ended if team.learner.has_ended else {}) | {"title": project.folder.resolve().name}

    @app.get("/api/agreement")
    def how_alike() -> dict[str, Any]:
        return team.agreement()

    @app.post("/api/people/{change}")
    def change_person(change: Literal["add", "renew", "revoke", "practise"], name: Name) -> None:
        with team.changing():
            if change == "practise":
                project.replan(project.practice_for(name))
            elif change == "revoke":
                project.revoke(name)
                project.replan()
            elif project.add_raters([name if change == "add" else project.rater(name)["name"]]):
                project.replan()
            elif change == "renew":
                project.renew_link(name)

    @app.post("/api/guidelines")
    def set_guidelines(text: Annotated[str, Body(embed=True, max_length=LONGEST_GUIDELINES)]) -> None:
        project.change(guidelines=text)

    @app.post("/api/images")
    def look_for_images() -> int:
        """Only where the project's images came from: no request names a file."""
        places = [(project.folder.resolve() / source).resolve() for source in project.settings.sources]
        batches = [project.find_new(place, skip_bad=True) for place in places if place.exists()]
        with team.changing():
            if added := sum(map(project.add_images, batches)):
                project.replan()
        return added

    @app.post("/api/settle")
    def settle() -> str:
        team.open_review()
        return f"settle/?{urlencode({'token': secret})}"

    add_pages(app, "lead.html")
    return app
