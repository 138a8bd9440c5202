"""A web handler that streams an answer. Try: uvicorn web_stream:app, then curl -N -d 'say hello' localhost:8000/ask"""

import json
from collections.abc import Iterator

from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import StreamingResponse
from starlette.routing import Route

import pipebee


def events(question: str) -> Iterator[str]:
    """Server-sent events. As JSON, a line break in the answer cannot end an event early."""
    try:
        for piece in pipebee.ai_stream(question, max_cost=0.05):
            yield f"data: {json.dumps(piece)}\n\n"
    except pipebee.PipebeeError as error:
        yield f"event: error\ndata: {json.dumps(str(error))}\n\n"


async def ask(request: Request) -> StreamingResponse:
    return StreamingResponse(events((await request.body()).decode(errors="replace")), media_type="text/event-stream")


app = Starlette(routes=[Route("/ask", ask, methods=["POST"])])
