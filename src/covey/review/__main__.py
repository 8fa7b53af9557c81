"""`python -m covey.review --host 127.0.0.1 --port 8470`: the review page alone."""

from argparse import ArgumentParser

import uvicorn

from covey.ops.store.addresses import LOOPBACK, Ports
from covey.review.guard import LOOPBACK_NAMES
from covey.review.routes import application


def main() -> None:
    parser = ArgumentParser(prog="python -m covey.review", description="Serve the review page.")
    # The page has no login, so whoever can reach it can see and edit every collection.
    parser.add_argument("--host", default=LOOPBACK, choices=LOOPBACK_NAMES)
    parser.add_argument("--port", default=Ports().review, type=int)
    options = parser.parse_args()
    uvicorn.run(application(), host=options.host, port=options.port, access_log=False)


if __name__ == "__main__":
    main()
