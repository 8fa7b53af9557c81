"""The server's addresses."""

import json
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress

from pydantic import BaseModel, ValidationError
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, RedirectResponse, Response
from starlette.routing import Mount, Route

from covey.ops.errors import Fault, InputError
from covey.ops.report import filters, teaching
from covey.ops.report.audit_cases import audit_case
from covey.ops.report.document import document
from covey.ops.report.views import Views
from covey.ops.store.collection import Collection
from covey.ops.store.files import Damaged
from covey.review.guard import Guard
from covey.review.open_collection import Edit, Look, OpenCollection

# An id is a hash of the contents, so its picture never changes.
FOR_EVER = {"Cache-Control": "private, max-age=31536000, immutable"}


def application() -> Starlette:
    of_a_collection = [
        Route("/", page),
        Route("/pictures/{size}/{image_id}", picture),
        Route("/api/activity", activity),
        Route("/api/edits", edit, methods=["POST"]),
        Route("/api/looks", look, methods=["POST"]),
        Route("/api/lessons", lesson, methods=["POST"]),
        Route("/api/audit/{kind}", audit),
        Route("/api/runs", recluster, methods=["POST"]),
        Route("/api/cluster/{cluster:int}", cluster),
        Route("/api/image/{image_id}", _view(Views.image)),
        Route("/api/filters", _view(filters.filters)),
        Route("/api/filters/counts", filter_counts),
        Route("/api/ids/filtered", filtered_ids),
        Route("/api/list/filtered", filtered),
        Route("/api/ids/{group}", _view(Views.ids)),
        Route("/api/searches", prepare_search, methods=["POST"]),
        Route("/api/list/found", found),
        Route("/api/list/{group}", listing),
        *(Route(f"/api/{name}", _view(getattr(Views, name))) for name in Views.WHOLE),
    ]
    return Starlette(
        routes=[Route("/", index), Mount("/collections/{name}", routes=of_a_collection)],
        middleware=[Middleware(Guard)],
        exception_handlers=dict.fromkeys((InputError, Fault, OSError), _explain),
        lifespan=_open_collections,
    )


def index(request: Request) -> Response:
    listed = []
    for collection in Collection.all():
        with suppress(Damaged):  # `covey list` names the file, and so does the collection's page.
            if version := collection.published:
                images = collection.output(version, "assignments").facts["rows"]
                listed.append(
                    {
                        "name": collection.name,
                        "images": images,
                        "version": version.number,
                        "created": version.created,
                        "source": version.settings.source,
                    }
                )
    if len(listed) == 1:
        return RedirectResponse(f"/collections/{listed[0]['name']}/")
    return HTMLResponse(document("Collections", collections=json.dumps(listed)))


def page(request: Request) -> Response:
    """For any name: the page itself says what is wrong with it."""
    return HTMLResponse(document(request.path_params["name"]))


def picture(request: Request) -> Response:
    wanted = request.path_params
    if data := _opened(request).pictures.jpeg(wanted["image_id"], wanted["size"]):
        return Response(data, media_type="image/jpeg", headers=FOR_EVER)
    return JSONResponse({"error": "The collection has no such picture."}, 404)


def cluster(request: Request) -> Response:
    answer = _answer(request, lambda views: views.cluster(request.path_params["cluster"]))
    _opened(request).prepare_to_split()
    return answer


def listing(request: Request) -> Response:
    group = request.path_params["group"]
    return _answer(request, lambda views: views.listing(group, *_span(request)))


def found(request: Request) -> Response:
    text, like = (request.query_params.get(name, "") for name in ("text", "like"))
    return _answer(request, lambda views: views.found(text, like, *_span(request)))


def filter_counts(request: Request) -> Response:
    return _answer(request, lambda views: filters.counts(views, request.query_params))


def filtered_ids(request: Request) -> Response:
    return _answer(request, lambda views: filters.ids(views, request.query_params))


def filtered(request: Request) -> Response:
    choice = request.query_params
    return _answer(request, lambda views: filters.listing(views, choice, *_span(request)))


def prepare_search(request: Request) -> Response:
    """Asked for when the search box is entered, so that loading overlaps with typing."""
    _opened(request).views.catalog.index.prepare()
    return JSONResponse({})


def activity(request: Request) -> Response:
    return JSONResponse(_opened(request).activity())


async def edit(request: Request) -> Response:
    wanted = await _body(request, Edit)
    return JSONResponse(await run_in_threadpool(_opened(request).edit, wanted))


async def lesson(request: Request) -> Response:
    """Not a GET, since drawing a fair sample is noted."""
    asking = await _body(request, teaching.Asking)
    return await run_in_threadpool(_answer, request, lambda views: teaching.lesson(views, asking))


def audit(request: Request) -> Response:
    at, kind = request.query_params.get("at"), request.path_params["kind"]
    if not (at is None or at.isdecimal()):
        raise InputError("at must be a whole number.")
    return _answer(request, lambda views: audit_case(views, kind, int(at) if at else None))


async def look(request: Request) -> Response:
    await run_in_threadpool(_opened(request).mark_seen, (await _body(request, Look)).version)
    return JSONResponse({})


def recluster(request: Request) -> Response:
    reclustering = _opened(request).reclustering
    reclustering.start()
    return JSONResponse(reclustering.status())


def _view(method: Callable[..., object]) -> Callable[[Request], Response]:
    def endpoint(request: Request) -> Response:
        arguments = {key: value for key, value in request.path_params.items() if key != "name"}
        return _answer(request, lambda views: method(views, **arguments))

    return endpoint


async def _body[Form: BaseModel](request: Request, form: type[Form]) -> Form:
    try:
        return form.model_validate_json(await request.body())
    except ValidationError as error:
        raise InputError(f"The request is not valid: {error.errors()[0]['msg']}.") from error


def _span(request: Request) -> tuple[int, int]:
    start, count = (request.query_params.get(*field) for field in (("start", "0"), ("count", "96")))
    if not (start.isdecimal() and count.isdecimal()):
        raise InputError("start and count must be whole numbers.")
    return int(start), int(count)


def _answer(request: Request, choose: Callable[[Views], object]) -> Response:
    opened = _opened(request)
    views = opened.views
    text, ids = views.to_json(choose(views))
    opened.pictures.expect(ids)
    return Response(text, media_type="application/json")


def _opened(request: Request) -> OpenCollection:
    collections, name = request.state.collections, request.path_params["name"]
    return collections.get(name) or collections.setdefault(
        name, OpenCollection(Collection.existing(name))
    )


def _explain(request: Request, error: Exception) -> Response:
    return JSONResponse({"error": str(error)}, 400 if isinstance(error, InputError) else 500)


@asynccontextmanager
async def _open_collections(app: Starlette) -> AsyncIterator[dict[str, dict[str, OpenCollection]]]:
    collections: dict[str, OpenCollection] = {}
    yield {"collections": collections}
    for opened in collections.values():
        await run_in_threadpool(opened.close)
